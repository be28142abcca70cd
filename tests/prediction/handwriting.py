"""Pictures as people make them, from pen strokes defined here."""

import numpy as np
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont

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


def write(
    text, size=(400, 400), height=240, pen=12, at=(110, 80), ink="black", paper="white", **grid
):
    """`paper` is a colour or a picture. Rows slope, unless a `pitch` is given."""
    pitch, leading = grid.get("pitch", 1.1 * height), grid.get("leading", 1.6 * height)
    slope = 0 if grid else 0.1 * height
    picture = paper.copy() if isinstance(paper, Image.Image) else Image.new("RGBA", size, paper)
    for row, line in enumerate(text.split()):
        for column, digit in enumerate(line):
            corner = np.add(at, (pitch * column, leading * row + slope * column))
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


def enlarged(pixels, zoom=3):
    """An MNIST image's darkness from 0 to 255, larger, and cropped to its columns of ink."""
    image = Image.fromarray(pixels.reshape(28, 28)).resize((28 * zoom,) * 2, Image.BICUBIC)
    columns = np.flatnonzero((np.asarray(image) > 127).any(axis=0))
    return np.asarray(image)[:, columns[0] : columns[-1] + 1]


def number(images, gap=0, zoom=3):
    """MNIST images in a row, each slid left until `gap` pixels from touching the one before."""
    side = 28 * zoom
    line, at = np.zeros((side, side * (len(images) + 1) + abs(gap) * len(images)), np.uint8), 0
    for digit in (enlarged(pixels, zoom) for pixels in images):
        width, first = digit.shape[1], at
        at = np.flatnonzero(line.any(axis=0))[-1] + 1 if line.any() else side // 4
        while first and at > first and not (np.minimum(line[:, at:][:, :width], digit) > 127).any():
            at -= 1
        at += gap * bool(first)
        np.maximum(place := line[:, at:][:, :width], digit, out=place)
    return Image.fromarray(255 - line[:, : at + width + side // 4])


def form(picture, kind, cells, pitch, pen=3, at=(25, 25), height=130):
    """Print boxes, a closed or an open comb, or an underline."""
    draw, (left, top) = ImageDraw.Draw(picture), at
    for x in range(left, left + cells * pitch, pitch):
        if kind in ("boxes", "comb"):
            right = x + pitch + (-15 if kind == "boxes" else pen - 1)
            draw.rectangle((x, top, right, top + height), outline="black", width=pen)
        else:
            y, tick = top + height, 35 * (kind == "open comb")
            draw.line([(x, y - tick), (x, y), (x + pitch, y), (x + pitch, y - tick)], "black", pen)
    return picture


def typed(lines, family="DejaVu Sans"):
    picture, font = Image.new("L", (800, 360), 255), ImageFont.truetype(findfont(family), 64)
    ImageDraw.Draw(picture).multiline_text((40, 30), "\n".join(lines), 0, font, spacing=40)
    return picture


def text(readings):
    rows = {x.row: "" for x in readings}
    for x in readings:
        rows[x.row] += f"{x.separator}{x.label}"
    return " / ".join(rows.values())
