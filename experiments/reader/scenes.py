"""Made scenes for the reader to learn from: writing, what lies around it, and a poor camera."""

import io

import numba
import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from digitlab.model.detector import CLASSES, HEIGHT, SMALL_SIGNS, STRIDE, normalised
from reader.writing import Dice, Hand, Mark, display_row, in_cells, line, printed_row

TALL, WIDE = 64, 128
Y, X = np.mgrid[:TALL, :WIDE].astype(np.float32)
CELL_Y, CELL_X = (x[::STRIDE, ::STRIDE] + (STRIDE - 1) / 2 for x in (Y, X))
IGNORED, NOTHING = -2, -1  # in place of a class


def batch(seed: int, count: int) -> list[np.ndarray]:
    """Pictures, their strokes, and for each cell and map: centre, class, geometry and flags."""
    dice = Dice(seed)
    return [np.stack(x) for x in zip(*(Scene(dice).example() for _ in range(count)), strict=True)]


class Scene:
    def __init__(self, dice: Dice) -> None:
        self.dice, self.height = dice, dice.scale(14.5, 40)
        # Writing of another size is found at another scale, so here it is background.
        self.is_readable = dice.chance(0.86)
        if not self.is_readable:
            self.height = dice.scale(2, 7) if dice.chance(0.55) else dice.scale(65, 220)
        self.turn = dice.normal(0, 0.04) if dice.chance(0.8) else dice.between(-0.22, 0.22)
        self.ink, self.strokes = np.zeros((2, TALL, WIDE), np.float32)
        self.marks: list[Mark] = []
        self.window = 0, 0, TALL, WIDE
        self.desk = np.zeros((TALL, WIDE), np.float32)

    def example(self) -> tuple[np.ndarray, ...]:
        if self.dice.chance(0.94):
            self._write()
        elif self.dice.chance(0.7):  # bare paper, from afar
            self.window = 0, 0, int(self.dice.scale(16, TALL)), int(self.dice.scale(16, TALL))
        self._clutter()
        top, left, bottom, right = self.window
        picture, inside = np.zeros((TALL, WIDE), np.float32), np.s_[top:bottom, left:right]
        picture[inside] = normalised(np.ascontiguousarray(self._photographed()[inside]))
        targets = self._targets()
        return picture, self.strokes * (picture != 0), *targets

    def _write(self) -> None:
        dice, height, hand = self.dice, self.height, Hand(self.dice)
        kind = dice.pick(["hand"] * 32 + ["print"] * 7 + ["display"])
        has_cells = kind == "hand" and dice.chance(0.14)
        tops = [dice.between(*sorted([-0.1 * height, TALL - 0.9 * height]))]
        if dice.chance(0.45):
            leading = height * dice.between(1.8 if has_cells else 1.15, 2.4)
            tops += [tops[0] + leading * x for x in range(-6, 7) if x]
        squash, fade = dice.scale(0.5, 1.6) if dice.chance(0.3) else 1, dice.between(0, 0.75)
        pressure = 1 - fade * dice.chance(0.55) * self._smooth(dice.scale(5, 110))
        for top in (x for x in tops if -height < x < TALL):
            length = WIDE / height
            writer = {"print": printed_row, "display": display_row}.get(kind)
            marks = writer(dice, length) if writer else hand.row(length)
            marks = in_cells(dice, marks) if has_cells else marks
            if not marks:
                continue
            end = max(x.points[:, 1].max() for x in marks)
            if dice.chance(0.15):
                y, rise = dice.between(1.02, 1.45), dice.normal(0, 0.08)
                ends = (y, dice.normal(0, 0.3)), (y + rise, end + dice.normal(0, 0.3))
                marks.append(Mark("", line(*ends, hand.radius, 250)))
            left = dice.between(*sorted([0, WIDE - end * height])) + dice.normal(0, 0.1 * height)
            for mark in marks:
                mark.points = self._placed(mark.points, top, left)
                _stamp(self.ink, mark.points, squash)
            if top == tops[0]:
                self._frame(marks)
            self.marks += [x for x in marks if x.name]
        self.ink *= pressure

    def _placed(self, points: np.ndarray, top: float, left: float) -> np.ndarray:
        y, x, radius = (points * self.height).T
        y, x = y + top - TALL / 2, x + left - WIDE / 2
        turned = y + self.turn * x + TALL / 2, x - self.turn * y + WIDE / 2
        return np.stack([*turned, np.maximum(radius, 0.4)], axis=1).astype(np.float32)

    def _frame(self, marks: list[Mark]) -> None:
        """Perhaps crop closely around the first row, or let the paper end beside it."""
        dice, points = self.dice, np.vstack([x.points for x in marks])
        # From afar, a strip of paper between a desk and a rule looks like a stroke.
        reach, is_far = max(self.height, 14), self.height < 10
        if dice.chance(0.7 if is_far else 0.4):
            margins = reach * np.array([dice.scale(0.04, 0.8) - 0.05 for _ in range(4)])
            margins += is_far * dice.between(2, 10, 4)
            low = points[:, :2].min(axis=0) - points[:, 2].mean() - margins[:2]
            high = points[:, :2].max(axis=0) + points[:, 2].mean() + margins[2:] + 1
            top, left = low.clip(0, (TALL - 8, WIDE - 8)).astype(int)
            self.window = top, left, *high.clip((top + 8, left + 5), (TALL, WIDE)).astype(int)
        for _ in range(dice.pick([0] * (2 if is_far else 7) + [1, 1, 2])):
            angle = dice.pick([0, 1, 2, 2, 3]) * np.pi / 2 + dice.normal(0, 0.06)
            along = np.cos(angle) * points[:, 1] + np.sin(angle) * points[:, 0]
            edge = along.max() + self.height * dice.scale(0.1, 1.5) + is_far
            beyond = np.cos(angle) * X + np.sin(angle) * Y - edge
            beyond += dice.scale(0.1, 3) * self._smooth(30)
            self.desk = np.maximum(self.desk, (beyond / dice.scale(0.7, 4)).clip(0, 1))

    def _clutter(self) -> None:
        """Ruling, specks, stray strokes, show-through, and the patterns of cheques."""
        dice, height = self.dice, min(self.height, 45)
        centres = [x.points[:, 1].mean() for x in self.marks]
        strength, layer = dice.between(0.2, 1.2), np.zeros_like(self.ink)
        for _ in range(dice.random.poisson(0.5)):
            y, radius = dice.between(0, TALL), dice.scale(0.3, 1.4)
            if self.marks and dice.chance(0.6):
                y = self.marks[0].points[:, 0].max() + height * dice.normal(0.05, 0.15)
            rise = WIDE * (self.turn + dice.normal(0, 0.015)) / 2
            dashes = np.arange(300) % 12 < (6 if dice.chance(0.15) else 12)
            _stamp(layer, line((y - rise, 0), (y + rise, WIDE), radius, 300)[dashes], 1)
        for _ in range(dice.random.poisson(0.7)):
            _, left, bottom, right = self.window
            x = dice.pick([left + 1, right - 2, *dice.between(0, WIDE, 3)]) + dice.normal(0, 1)
            if min((abs(x - c) for c in centres), default=99) > 0.45 * height or dice.chance(0.05):
                low = min([bottom, *(m.points[:, 0].max() + 0.4 * height for m in self.marks[:1])])
                y, end = -5, TALL + 5
                if dice.chance(0.4):
                    y, end = low - dice.between(1.9, 4) * max(height, HEIGHT), low
                radius = dice.scale(0.3, 1.7)
                foot = x - (end - y) * (self.turn + dice.normal(0, 0.02))
                _stamp(layer, line((y, x), (end, foot), radius, 250), 1)
                if dice.chance(0.4):
                    corner = line((end, foot), (end, foot + dice.normal(0, 60)), radius, 250)
                    _stamp(layer, corner, 1)
        self.ink = np.maximum(self.ink, strength * layer)

        layer = np.zeros_like(self.ink)
        for _ in range(dice.random.poisson(0.6) + dice.chance(0.03) * dice.random.integers(150)):
            spot = dice.between((0, 0), (TALL, WIDE))
            if all(
                np.abs(x.points[::6, :2] - spot).max(axis=1).min() > 0.3 * height
                for x in self.marks
            ):
                end = spot + dice.normal(0, dice.pick([0.3, 0.3, 0.09 * height]), 2)
                _stamp(layer, line(spot, end, dice.scale(0.3, 1.3), 16), 1)
        self.ink = np.maximum(self.ink, dice.between(0.3, 1) * layer)
        if self.marks and dice.chance(0.1):
            shown = np.roll(gaussian_filter(self.ink[:, ::-1], 0.9), dice.random.integers(40), 0)
            self.ink = np.maximum(self.ink, dice.between(0.05, 0.2) * shown)
        if dice.chance(0.14):
            pitch, angle = max(height * dice.between(0.4, 2), 4), np.arctan(self.turn)
            axes = Y - angle * X, X + angle * Y
            for along in axes[: 1 + dice.chance(0.6)]:
                away = np.abs((along + dice.between(0, pitch)) % pitch - pitch / 2)
                self.ink = np.maximum(self.ink, dice.between(0.1, 0.55) * (1 - away).clip(0))
        if dice.chance(0.28):
            self.ink = 1 - (1 - self.ink.clip(0, 1)) * (
                1 - dice.scale(0.06, 0.42) * self._pattern()
            )

    def _pattern(self) -> np.ndarray:
        dice, waves = self.dice, []
        for _ in range(dice.pick([1, 2, 2])):
            angle = dice.normal(0, 0.35) if dice.chance(0.7) else dice.between(0, np.pi)
            along = np.cos(angle) * Y + np.sin(angle) * X
            along += dice.between(0, 14) * np.sin(X * dice.scale(0.01, 0.1) + dice.between(0, 7))
            waves.append((0.5 + 0.5 * np.cos(along * dice.scale(0.6, 2.8))) ** dice.pick([1, 2, 4]))
        return np.prod(waves, axis=0) if dice.chance(0.25) else np.max(waves, axis=0)

    def _photographed(self) -> np.ndarray:
        dice, contrast = self.dice, self.dice.scale(0.1, 1) ** 0.7
        if dice.chance(0.06):  # as a hairline is, once the picture is shrunk
            contrast = dice.scale(0.05, 0.2)
        shades = 1 - contrast * self.ink.clip(0, 1)
        if dice.chance(0.08):  # light ink on a dark ground
            shades = (ground := dice.between(0, 0.6)) + (1 - ground) * (1 - shades)
        shades *= 1 - dice.between(0, 0.4) * dice.chance(0.5) * self._smooth(dice.scale(2, 6))
        if dice.chance(0.15 if self.marks else 0.5):  # a shadow, with one edge or two
            angle = dice.between(0, 2 * np.pi)
            y, x = dice.between(self.window[:2], self.window[2:])
            along = np.cos(angle) * (X - x) + np.sin(angle) * (Y - y)
            along = np.minimum(along, dice.scale(25, 400) - along) / dice.scale(0.5, 12)
            shades *= 1 - dice.between(0.2, 0.65) * along.clip(0, 1)
        if self.desk.any():
            grain = self._smooth(dice.scale(8, 100), dice.scale(0.1, 3)) - 0.5
            desk = dice.pick([0.02, dice.between(0, 1)]) * (1 + dice.between(0, 0.7) * grain)
            shades += self.desk * (desk - shades) - dice.between(0, 1) * self.desk * (1 - self.desk)
        if dice.chance(0.2):
            shades += (self._smooth(dice.scale(15, 100)) - 0.5) * dice.between(0, 0.35) * contrast
        if dice.chance(0.7):
            shades = gaussian_filter(shades, dice.scale(0.3, 1) * min(self.height / 24, 2))
        noise = dice.chance(0.65) * dice.scale(0.005, 0.08) * contrast
        shades = shades + noise * dice.random.standard_normal(shades.shape, np.float32)
        picture = Image.fromarray((255 * shades.clip(0, 1)).astype(np.uint8))
        if dice.chance(0.12):
            picture.save(file := io.BytesIO(), "JPEG", quality=dice.random.integers(25, 80).item())
            picture = Image.open(file)
        return np.asarray(picture, np.float32) / 255

    def _smooth(self, knots: float, aspect: float = 0.5) -> np.ndarray:
        values = self.dice.random.random((int(knots * aspect) + 2, int(knots)), np.float32)
        return np.asarray(Image.fromarray(values).resize((WIDE, TALL), Image.Resampling.BILINEAR))

    def _targets(self) -> tuple[np.ndarray, ...]:
        shape = *CELL_Y.shape, 2
        centre, classes = np.zeros(shape, np.float32), np.full(shape, NOTHING, np.int32)
        geometry, flags = np.zeros((*shape, 5), np.float32), np.zeros((*shape, 2), np.float32)
        top, left, bottom, right = self.window
        for mark in self.marks if self.is_readable else []:
            y, x, radius = mark.points.T
            is_inside = (y > top - 1) & (y < bottom) & (x > left - 1) & (x < right)
            on_desk = self.desk[y.clip(0, TALL - 1).astype(int), x.clip(0, WIDE - 1).astype(int)]
            if (visible := np.mean(is_inside & (on_desk < 0.5))) < 0.45:
                continue
            which, height, width = int(mark.name in SMALL_SIGNS), np.ptp(y), np.ptp(x)
            down, across = y.min() + height / 2 - CELL_Y, x.min() + width / 2 - CELL_X
            spread = 0.12 * height + 1.6, 0.07 * self.height + 1
            bell = np.exp(-((down / spread[0]) ** 2 + (across / spread[1]) ** 2) / 2)
            if visible < 0.85 or bell.max() < 0.05:
                classes[..., which][bell > 0.1] = IGNORED
                continue
            bell /= bell.max()
            own = (bell > 0.35) & (bell > centre[..., which])
            centre[..., which] = np.maximum(centre[..., which], bell)
            classes[own, which] = CLASSES.index(mark.name)
            pen = 2 * radius.mean()
            geometry[own, which, :2] = np.c_[down[own], across[own]] / STRIDE
            geometry[own, which, 2:] = np.log(
                np.array([height + pen, width + pen, self.height]) / HEIGHT
            )
            flags[own, which] = mark.after_space, mark.after_wall
            if not which:
                _stamp(self.strokes, np.c_[y, x, np.full_like(y, 0.7)], 1)
        return centre, classes, geometry, flags


@numba.njit(fastmath=True)
def _stamp(canvas: np.ndarray, points: np.ndarray, squash: float) -> None:
    """Press a pen's tip at each point. A broad nib is squashed along a diagonal."""
    for y, x, radius in points:
        reach = int(radius * max(1, 1 / squash)) + 2
        for row in range(max(int(y) - reach, 0), min(int(y) + reach + 1, TALL)):
            for column in range(max(int(x) - reach, 0), min(int(x) + reach + 1, WIDE)):
                a, b = (row - y + column - x) * squash, row - y - column + x
                cover = min(radius + 0.5 - ((a * a + b * b) / 2) ** 0.5, 1)
                canvas[row, column] = max(canvas[row, column], cover)
