"""The shapes in the reader's scenes. A shape is (points, 3): y and x from 0 to 1, and a radius."""

import functools
import string
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import distance_transform_edt
from skimage.morphology import skeletonize

from digitlab import load_data
from digitlab.training import glyphs

# Quick, joined-up and old ways to write, in the notation of `glyphs.PATTERNS`, parted by ";".
CURSIVE = {
    "0": """41 21 04 18 39 57 63 40 20 21 42 81; 30 12 05 18 39 67 64 41 20 31 71 90;
        52 30 13 06 29 57 64; 20 03 07 29 57 53 30 01; 01 31 53 57 29 07 13 40 70;
        40 12 06 29 57 54 41, 41 23; 10 04 18 39 57 53 41; 60 31 04 08 29 57 63 41 11;
        81 60 31 05 08 29 57 54 32; 22 40 73 77 39 07 13""",
    "1": """09 25 40, 40 49; 08 24 50, 50 59; 07 35 50 40 34 39 58;
        05 40, 40 39 59; 30 39; 30 35 39; 40 34 39 48; 04 30, 30 28 39 57;
        09 40, 40 69; 06 40, 40 59; 02 21 30, 30 25 29; 08 30, 30 49;
        20 30, 30 39, 19 59; 10 40, 30 39, 19 59; 30 39; 08 18 34 40, 40 37 49 68;
        09 28 52 50 42 47 59 78; 07 17 40, 40 39""",
    "2": """13 01 20 41 35 18 08 17 28 49 68; 23 11 30 52 46 29 08 16 37 59 78;
        03 32 40 20 11 22 44 27 09 07 28 69; 11 30 42 26 09, 09 28 48; 00 50, 50 09, 09 69;
        21 40 51 35 08 19 38 59; 02 20 41 44 28 19 07 26 48 69; 12 30 41 33 17 29 68;
        24 12 30 52 45 18 09, 09 27 49 78; 01 20 42 47 29 07 25 58 79; 21 30 41 36 19 08 28 49 68;
        34 13 11 40 52 46 19 08 27 59 78; 43 24 02 20 51 54 28 09, 09 38 69;
        35 14 12 30 52 46 29 18 38 69; 11 20 31 26 09, 09 27 57; 10 31 24 08, 08 37 77""",
    "3": """10 30 41 23 45 47 29 08; 01 20 41 33 14 33 55 47 19; 00 40, 40 13, 13 45 38 09;
        11 40 51 33 24 44 56 38 19 07 16; 20 40 42 23, 23 34 36 18 09; 02 20 42 24 46 39 18;
        00 30 51 33 14, 14 44 57 49 18; 12 21 50 42 34 46 38 09; 00 40 62 54 35, 35 56 48 39;
        12 30 51 34, 34 55 57 29 07 15; 00 60, 60 23, 23 54 67 39 18""",
    "4": """30 13 05 25 55, 52 49; 20 04 15 44 51, 51 49; 40 23 06 16 46 75, 54 39;
        10 03 14 43 50, 50 45 49; 30 05, 05 45, 43 39; 40 06 26 55 53 44 39; 20 07, 07 36 54, 54 49;
        00 02 13 42, 40 45 39; 30 16 07 37 67, 55 49; 49 40, 40 05, 05 75; 10 06, 06 66, 43 39;
        30 04 14 53, 53 39; 20 08, 08 37, 54 49; 30 07, 07 35 44, 44 49; 10 06 18 38, 53 59;
        30 03, 03 33, 30 39; 40 02, 02 43, 40 49; 20 16 08, 08 46, 44 49 68""",
    "5": """60 30 12 23 45 47 29 08; 70 41 22 34 46 38 19 08; 21 24 46 38 19 07, 21 41 80;
        50 20 11 13 44 57 39 08; 90 51 31, 31 35 38 19 08; 20 14 34 46 39 18, 31 70;
        11 13 33 55 48 19, 00 60; 60 21, 21 24 36 28 09; 22 25 47 29 08, 22 51 90;
        07 19 28 24 30, 30 90; 06 29, 29 35 31, 31 80; 80 40 33 37 29 07; 08 29 37 32, 32 41 70;
        60 10, 10 04, 04 44 66 49 18 06; 70 20, 20 13, 13 43 66 59 29 07""",
    "6": """60 32 06 19 48 56 35 17 29; 40 13 07 29 58 65 45 37 48; 50 23 17 29 48 46 26 07;
        51 40 12 06 29 57 55 35 27 57 86; 30 13 06 19 48 47 26; 60 30 04 08 39 68 66 36;
        20 03 07 19 38 27 08; 60 40 13 06 29 58 65 44 15; 50 21 04 18 49 67 64 33 05""",
    "7": """01 20 50, 50 39, 06 35 84; 11 00 20 40, 40 29, 15 64; 02 10 21 50, 50 34 29, 16 55;
        01 40, 40 35 39 28 16 35 74; 00 30 41 34 29, 05 65; 13 10, 10 31 60, 60 35 29;
        01 30, 30 39, 06 74; 10 40, 40 49 37 15 45 84; 02 11 50, 50 39, 25 55;
        20 31 35 39, 07 77; 21 40, 40 29, 05 75; 00 30 43 39, 39 26 45 86; 11 40, 40 45 39, 06 95;
        02 00, 00 30, 30 39; 03 11, 11 40, 40 49; 01 31 50, 50 29, 15 44 84; 00 50, 50 29, 03 83""",
    "8": """41 20 11 24 47 29 07 24 52 70; 50 30 12 35 47 29 08 16 43 61; 20 11 34 47 29 17 34 50;
        51 30 21 34 47 29 08 25 52 41; 30 11 23 46 48 19 07 34 62 40; 10 12 35 48 29 17 43 60;
        30 11 24 37 29 07 24 51 80 91; 41 20 02 25 47 39 17 35 53 41; 21 40 52 25 08 29 47 34 12""",
    "9": """41 20 02 13 32 40, 40 35 29; 09 24 41 30 11 13 33 52; 51 30 12 14 33 51, 51 45 28 09;
        42 30 11 13 43, 41 45 39; 50 21 03 14 42, 42 39 58; 52 40 11 03 24 53 57 39 18 27 66;
        40 20 02 13 42, 40 49; 31 10 02 23 41 30, 41 46 29 08; 50 20 03 24 51, 51 29;
        24 53 51 30 11 13 35 47 39; 13 43 51 30 11 14 26 29; 33 52 40 11 13 46 58 39 28;
        30 10 01 12 31, 30 35 49; 42 21 03 15 44 51, 51 55 59; 24 52 40 11 14 47 49""",
}
LETTERS = [
    *glyphs.OTHER_PATTERNS[2:4],
    *glyphs.OTHER_PATTERNS[5:],
    *("09 24 29, 29 44 49, 49 64 69 88", "04 08 29 47 44, 44 49 68", "08 36 34 15 18 39 68"),
    *("09 15 24 34, 34 39 58", "54 24 06 29 56 54, 54 59 78", "00 09, 05 34 55 59", "04 39 64"),
    *("20 29 48, 03 53", "04 59, 54 09", "54 24 06 19 58", "09 33 30 21 29, 26 45 49"),
    *("20 29, 50 59, 03 73, 06 76", "30 13 16 39", "00 23 26 09", "00 45 90, 45 49"),
    *("40 12 05 28 49 78 95 72 40, 33 33, 63 63, 26 47 66", "49 04 11 31 43, 43 51 81 94 49"),
    *("40 12 05 28 49 78 95 72 40, 32 34, 62 64, 36 47 56", "05 95, 62 95, 95 68", "00 80, 40 49"),
]
SEGMENTS = "10 40", "51 54", "55 58", "19 49", "05 08", "01 04", "14 44"  # a to g, of a display
LIT = ["abcdef", "bc", "abdeg", "abcdg", "bcfg", "acdfg", "acdefg", "abc", "abcdefg", "abcdfg"]
PRINTED = string.digits + string.ascii_letters + ".,:-=/%()$#*+&@?!"
VARIANTS = 400  # of each pattern, each with its points a little astray


class Alphabet:
    """Made once, from MNIST's training images, the patterns and Matplotlib's fonts."""

    def __init__(self) -> None:
        random, mnist = np.random.default_rng(0), load_data().train
        images = Image.fromarray(mnist.pixels.reshape(-1, 28))
        images = images.resize((56, 2 * images.height), Image.Resampling.BILINEAR)
        traced = [_unit(x) for x in _traced(np.asarray(images).reshape(-1, 56, 56) > 110)]
        self.mnist = [[traced[i] for i in np.flatnonzero(mnist.labels == x)] for x in range(10)]
        self.patterned = [
            _written(glyphs.PATTERNS[x] + CURSIVE[x].split(";"), random) for x in string.digits
        ]
        self.letters = _written(LETTERS, random)
        routes = random.integers(100, size=(40, 9))
        self.scribbles = _written([" ".join(f"{x:02}" for x in row) for row in routes], random)
        folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
        paths = sorted(path for pattern in glyphs.FONTS for path in folder.glob(pattern))
        self.fonts = [_font(path) for path in paths]
        self.display = [_display(lit) for lit in LIT]


def _traced(inks: np.ndarray) -> list[np.ndarray]:
    """The middle of each stroke, with half its width there. Each image needs a blank margin."""
    strip = np.pad(inks, ((0, 0), (1, 1), (1, 1))).reshape(-1, inks.shape[2] + 2)
    found = []
    for part in np.array_split(strip.reshape(len(inks), -1, strip.shape[1]), len(inks) // 999 + 1):
        ink = part.reshape(-1, strip.shape[1])
        radii = (distance_transform_edt(ink) * skeletonize(ink)).reshape(part.shape)
        found += [np.c_[np.argwhere(x), x[x > 0] - 0.3].astype(np.float32) for x in radii]
    return found


def _unit(shape: np.ndarray) -> np.ndarray:
    shape = shape - [*shape[:, :2].min(axis=0), 0]
    return (shape / max(shape[:, 0].max(), 0.6 * shape[:, 1].max(), 0.1)).astype(np.float32)


def _written(patterns: list[str], random: np.random.Generator) -> list[np.ndarray]:
    """Their points are in the order of writing, and have no radius."""
    return [_unit(x) for x in glyphs.written(patterns, VARIANTS * len(patterns), random)]


def _font(path: Path) -> dict[str, tuple[np.ndarray, float]]:
    """Each character's shape, with the digits' top at 0 and the baseline at 1, and its advance."""
    font, images = ImageFont.truetype(path, 64), []
    for character in PRINTED:
        images.append(image := Image.new("L", (96, 96)))
        ImageDraw.Draw(image).text((10, 70), character, 255, font, "ls")
    height = -font.getbbox("8", anchor="ls")[1]
    shapes = [(x - (71 - height, 11, 0)) / height for x in _traced(np.array(images) > 100)]
    advances = [font.getlength(character) / height for character in PRINTED]
    return dict(zip(PRINTED, zip(shapes, advances, strict=True), strict=True))


def _display(lit: str) -> np.ndarray:
    ends = [np.array([[int(p[1]), int(p[0])] for p in SEGMENTS[ord(x) - 97].split()]) for x in lit]
    points = np.vstack([np.linspace(start, end, 20) for start, end in ends]) / 9
    return np.c_[points, np.zeros(len(points))].astype(np.float32)


alphabet = functools.cache(Alphabet)
