"""Pictures as people make them, from pen strokes defined here."""

import numpy as np
from PIL import Image, ImageDraw

TURN = np.linspace(0, 2 * np.pi, 40)
STROKES = {  # in a box that is 0.7 wide and 1 high
    0: [np.c_[0.35 + 0.33 * np.sin(TURN), 0.5 - 0.5 * np.cos(TURN)]],
    1: [[(0.4, 0), (0.33, 1)]],
    2: [[(0.05, 0.2), (0.2, 0.02), (0.45, 0), (0.6, 0.2), (0.45, 0.55), (0, 1), (0.7, 0.96)]],
    4: [[(0.15, 0), (0, 0.55), (0.7, 0.52)], [(0.58, 0.02), (0.52, 1)]],
    5: [
        [(0.12, 0.06), (0.06, 0.42), (0.4, 0.42), (0.6, 0.65), (0.45, 0.95), (0, 0.95)],
        [(0.24, 0.02), (0.72, 0)],  # the bar is not joined
    ],
    7: [[(0, 0.03), (0.7, 0), (0.3, 1)]],
}


def write(text, size=(400, 400), height=240, pen=12, at=(110, 80), ink="black", paper="white"):
    """`paper` is a colour or a picture."""
    picture = paper.copy() if isinstance(paper, Image.Image) else Image.new("RGBA", size, paper)
    for row, line in enumerate(text.split()):
        for column, digit in enumerate(line):
            corner = np.add(at, (1.1 * height * column, height * (1.6 * row + 0.1 * column)))
            for stroke in STROKES[int(digit)]:
                points = [tuple(point) for point in corner + height * np.array(stroke)]
                ImageDraw.Draw(picture).line(points, ink, pen, "curve")
    return picture


def photographed(colour=(225, 215, 170), shadow=False):
    """Grainy paper that grows darker to one side."""
    y, x = np.mgrid[:400, :400]
    light = (1 - x / 900) * np.where(shadow & (x + y > 450), 0.6, 1)
    grain = np.random.default_rng(0).normal(0, 4, (400, 400, 3))
    return Image.fromarray((light[..., None] * colour + grain).clip(0, 255).astype(np.uint8))


def ruled(colour, squared=False, tilt=0):
    pen = ImageDraw.Draw(paper := photographed((235, 235, 235)))
    for place in range(20, 400, 70):
        pen.line([(0, place), (400, place + tilt)], colour, 2)
        if squared:
            pen.line([(place, 0), (place - tilt, 400)], colour, 2)
    return paper
