"""Glyphs to learn from: traced from images, set in type, and written from patterns.

Each function gives a stack of glyphs, as `pen.draw` takes it, about 1 high.
"""

import functools
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.interpolate import make_interp_spline
from skimage.morphology import skeletonize

from digitlab.training.pen import stack

POINTS = 112  # of a glyph
HEIGHT = 36  # of a digit while it is traced, in pixels

# Ways to write each digit. A stroke is a curve through points "xy" on a grid from 00 (top left)
# to 99, and commas part the strokes.
PATTERNS = {
    "0": [
        *("30 11 04 18 39 58 64 51 30", "20 03 07 39 67 63 40", "50 21 05 18 39 57 63 40 11"),
        *("21 04 18 39 67 63 40 21 32 52", "30 11 04 18 39 58 64 51 30, 51 18"),
        *("10 50, 50 62 67 59, 59 19, 19 07 02 10", "40 12 06 29 57 63 40 32 33"),
        *("20 03 07 39 67 63 51", "41 30 12 05 18 49 67 64", "33 31 20 03 07 39 67 63 41"),
        *("30 12 06 29 58 64 62", "35 33 30 12 05 18 49 68 64"),
    ],
    "1": [
        *("21 30, 30 39", "12 30, 30 39", "02 30, 30 39", "03 30, 30 39", "04 30, 30 39"),
        *("04 40, 40 49", "05 40, 40 49", "06 30, 30 39", "07 40, 40 49", "04 50, 50 49"),
        *("04 23 40, 40 49", "03 22 40, 40 35 39", "05 33 50, 50 59", "15 30, 30 39"),
        *("12 30, 30 39, 09 69", "03 30, 30 39, 19 59", "11 30, 30 39, 09 69"),
        *("04 40, 40 49, 19 79", "21 30, 30 39, 19 59", "13 40, 40 39, 09 89"),
    ],
    "2": [
        *("02 20 51 53 09, 09 69", "11 30 52 37 19 08 17 38 69", "01 30 51 44 09, 09 28 49 68"),
        *("23 12 30 52 36 09, 09 38 79", "00 40 52 44 16 09, 09 59", "02 20 42 36 19, 19 98"),
        *("10 50, 50 54, 54 15, 15 19, 19 69", "43 24 02 20 51 44 09, 09 69"),
        *("12 20 31 25 09, 09 69", "00 20 32 06, 06 38 69", "11 30 41 34 18, 18 38 69"),
    ],
    "3": [
        *("01 30 51 43 24, 24 55 57 39 08", "00 50, 50 24, 24 55 57 39 08"),
        *("10 40 52 24, 24 55 58 29 09", "11 30 41 23, 23 54 67 39 07"),
        *("00 40 52 44 14, 44 56 48 09", "02 20 41 43 25, 25 45 57 39 18 17"),
    ],
    "4": [
        *("40 06, 06 76, 40 49", "30 06, 06 76, 53 59", "10 05, 05 55, 50 59"),
        *("00 04, 04 74, 50 59", "20 03 15 44, 50 49", "40 05 16 66, 44 39"),
        *("50 05, 05 75, 50 49", "00 03 24 53, 50 59", "20 06, 06 86, 42 49"),
        *("30 07, 07 67, 45 49", "00 05, 05 65, 62 69", "40 04, 04 64, 40 49"),
        *("40 04, 04 44, 40 49", "40 03, 03 53, 40 49", "50 06, 06 56, 50 59"),
        *("30 06, 06 56, 54 49", "10 04, 04 44, 41 49", "40 05, 05 75, 64 59"),
    ],
    "5": [
        *("60 10, 10 04, 04 33 55 58 29 08", "20 70, 11 14, 14 44 56 39 08"),
        *("60 20 12 24 55 57 39 08", "60 00, 00 04, 04 44 56 48 09"),
        *("10 04, 04 34 56 39 08, 11 70", "90 30, 30 23, 23 45 47 29 08"),
        *("30 14, 14 35 37 19 08, 40 61 81", "20 13, 13 45 47 28 08, 20 41 70"),
        *("60 30, 30 23 06, 06 23 54 67 49 19", "50 20, 20 05, 05 23 45 57 39 18"),
        *("30 15, 15 24 45 47 29 08 07, 30 51 73", "40 15, 15 35 37 19 08 16, 40 61 73"),
    ],
    "6": [
        *("50 21 05 18 39 57 45 25 07", "40 14 07 29 57 45 15", "61 40 12 06 29 58 55 34 06"),
        *("30 04 18 49 66 44 26 39", "50 12 06 29 58 56 36", "10 04 08 39 68 55 06"),
        *("51 30 04 18 49 67 55 36", "50 22 06 19 47 35 16"),
    ],
    "7": [
        *("00 60, 60 29", "00 60, 60 29, 15 75", "02 00, 00 60, 60 29", "00 50, 50 49, 25 75"),
        *("02 00, 00 60, 60 39, 25 75", "00 60, 60 44 39", "01 10 31 60, 60 29, 25 65"),
        *("03 00, 00 60, 60 54 49", "01 50, 50 39, 15 74", "10 50, 50 29, 05 85"),
        *("00 40 51 45 39, 24 74", "00 80, 80 39", "00 40, 40 39, 15 55"),
        *("02 10 40, 40 59, 15 65", "01 20 50, 50 59, 16 35 55", "00 50, 50 59"),
        "02 01 20 40, 40 45 59, 17 15 35 45",
    ],
    "8": [
        *("51 30 11 23 56 58 39 18 16 43 51", "30 11 13 34 53 51 30, 34 06 18 39 58 66 34"),
        *("40 11 23 46 39 08 25 61", "30 21 33 41 30, 33 05 18 39 58 65 33"),
        "30 01 14 35 54 61 30, 35 17 39 57 35",
    ],
    "9": [
        *("51 30 02 14 43 51, 51 59", "51 30 02 14 44 51, 51 56 39 08", "50 11 03 24 52, 50 39"),
        *("62 40 11 03 25 54 62, 62 56 29", "51 20 02 24 53, 51 57 49 09"),
        *("40 10 02 24 53, 51 55 48 29 07", "61 30 02 24 63, 61 66 58 39 18"),
        "41 20 01 13 42, 41 45 49 29",
    ],
}
OTHER_PATTERNS = [
    *("05 95", "04 95", "05 95, 50 59", "00 99, 90 09", "03 93, 07 97", "00 49, 49 80"),
    *("09 00, 00 46, 46 80, 80 89", "09 20, 20 47, 47 60, 60 89", "00 29, 29 43, 43 69, 69 80"),
    *("09 00, 00 69, 69 60", "00 09, 60 14, 14 69", "09 40, 40 89, 26 66", "00 09, 09 69"),
    *("60 00, 00 09, 09 69, 04 54", "02 10 40 52 34 36, 39 39", "02 10 40 62 35 37"),
    *("00 90, 90 99, 99 09, 09 00", "09 50, 50 99, 99 09", "06 29, 29 90"),
    *("05 23 45 67 95", "29 50, 50 89, 89 03, 03 93, 93 29", "80 05, 05 89"),
]
# Characters that no one would take for a digit, unlike O, l, Z, S, b or q.
OTHER_CHARACTERS = "AEFHKLMNPRTVWXYadefhkmnprtvwx?#%&*+=<@$"
FONTS = "DejaVuS*[!y].ttf", "STIXGeneral*.ttf", "cm[rst]*[!y]10.ttf"  # these come with Matplotlib


def traced(darkness: np.ndarray, height: float) -> np.ndarray:
    """The middle lines of (N, y, x) images whose digits are about `height` pixels high."""
    framed = np.pad(darkness.clip(0, 1), ((0, 0), (1, 1), (1, 1)))
    tall, wide = np.round(np.multiply(framed.shape[1:], HEIGHT / height)).astype(int)
    strip = Image.fromarray((255 * framed).astype(np.uint8).reshape(-1, framed.shape[2]))
    resized = np.asarray(strip.resize((wide, tall * len(framed)), Image.Resampling.BILINEAR))
    images = resized.reshape(-1, tall, wide)
    ink = images > images.max(axis=(1, 2), keepdims=True) // 2
    lines = skeletonize(ink.reshape(-1, wide)).reshape(ink.shape)
    image, y, x = np.unravel_index(np.flatnonzero(lines), ink.shape)
    points = np.c_[y, x, np.zeros_like(x)] / HEIGHT
    glyphs = np.split(points, np.searchsorted(image, np.arange(1, len(ink))))
    random = np.random.default_rng(0)
    fitting = [random.permutation(x)[:POINTS] if len(x) > POINTS else x for x in glyphs]
    return stack([np.zeros((POINTS, 3)), *(x if len(x) else np.zeros((1, 3)) for x in fitting)])[1:]


@functools.cache
def printed(characters: str) -> np.ndarray:
    """All the characters in one font, then in the next."""
    folder, images = Path(matplotlib.get_data_path(), "fonts", "ttf"), []
    for path in sorted(path for pattern in FONTS for path in folder.glob(pattern)):
        font = ImageFont.truetype(path, 44)
        for character in characters:
            images.append(image := Image.new("L", (64, 64)))
            ImageDraw.Draw(image).text((32, 46), character, 255, font, "ms")
    return traced(np.array(images) / 255, HEIGHT)


def written(patterns: list[str], count: int, random: np.random.Generator) -> np.ndarray:
    """Glyphs after patterns picked at random, each with its points a little astray."""
    glyphs = np.zeros((count, POINTS, 3), np.float32)
    picks = random.integers(len(patterns), size=count)
    for pick, pattern in enumerate(patterns):
        knots, blend = _curves(pattern)
        astray = random.normal(0, 0.035, (np.sum(picks == pick), *knots.shape))
        glyphs[picks == pick, :, :2] = blend @ (knots + astray)
    return glyphs


@functools.cache
def _curves(pattern: str) -> tuple[np.ndarray, np.ndarray]:
    """A pattern's distinct points, and the (POINTS, those) weights that blend them into curves."""
    names = sorted(set(pattern.replace(",", " ").split()))
    knots = np.array([(int(y), int(x)) for x, y in map(list, names)]) / 9
    blends = []
    for stroke in pattern.split(","):
        route = np.eye(len(names))[[names.index(name) for name in stroke.split()]]
        steps = np.linalg.norm(np.diff(route @ knots, axis=0), axis=1) + 0.02
        along = np.r_[0, steps.cumsum()]
        curve = make_interp_spline(along, route, k=min(len(route) - 1, 2))
        blends.append(curve(np.arange(0, along[-1], 0.005)))
    blend = np.concatenate(blends)
    return knots, blend[np.linspace(0, len(blend) - 1, POINTS).astype(int)]
