"""Draw a picture's digits again, the way a model's training images are drawn."""

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.morphology import skeletonize

from digitlab.data.style import paper_and_ink
from digitlab.model.network import ImageStyle, slants
from digitlab.prediction.ink import find_ink
from digitlab.prediction.layout import find_digits

FINE = 8  # strokes are drawn this many times larger, then shrunk, which softens their edges
LIGHTER = 0.8  # a round pen with hard edges looks heavier than a scanned stroke of its width


def prepare(picture: Image.Image, style: ImageStyle) -> list[list[np.ndarray]]:
    """Rows of digits, each as raw pixels for the model. A blank picture has none."""
    darkness = _as_it_is(picture, style)
    if darkness is not None:
        rows = [[darkness]]
    else:
        rows = [[redraw(mask, style) for mask in row] for row in find_digits(find_ink(picture))]
    return [[style.paper + (style.ink - style.paper) * digit for digit in row] for row in rows]


def redraw(mask: np.ndarray, style: ImageStyle) -> np.ndarray:
    """The same lines with the training set's pen, box and centre; 0 is paper and 1 is ink."""
    pen, box = FINE * LIGHTER * style.stroke, FINE * np.array(style.box)
    spine = skeletonize(np.pad(mask, 1))
    own_pen = min(mask.sum() / max(spine.sum(), 1), min(mask.shape))
    # The middle of the strokes is scaled, since the pen's width is added around it.
    scale = min(np.maximum(box - pen, box / 2) / np.maximum(np.array(mask.shape) - own_pen, 1))
    scale = min(scale, 2 * box.max() / max(mask.shape))
    size = np.maximum(np.round(np.array(mask.shape) * scale), 1).astype(int)
    resized = Image.fromarray(mask.astype(np.float32)).resize(
        tuple(size[::-1]), Image.Resampling.BILINEAR
    )
    width = own_pen * scale
    body = np.pad(np.asarray(resized) > min(0.5, 0.25 * width), round(pen))
    if not body.any():
        return np.zeros(style.shape, np.float32)
    lines = ndimage.distance_transform_edt(~skeletonize(body)) <= pen / 2
    blots = ndimage.distance_transform_edt(body) > max(width - pen, 0) / 2
    drawing = lines | blots

    frame = FINE * np.array(style.shape)
    drawing = drawing[ndimage.find_objects(drawing.astype(np.uint8))[0]]
    corner = (frame - 1) / 2 + FINE * np.array(style.centre) - ndimage.center_of_mass(drawing)
    room = frame - drawing.shape
    corner = np.round(np.clip(corner, np.minimum(room / 2, 0), np.maximum(room, room / 2)))
    placed = ndimage.affine_transform(drawing.astype(np.float32), [1, 1], -corner, frame, order=0)
    return placed.reshape(style.shape[0], FINE, style.shape[1], FINE).mean(axis=(1, 3))


def _as_it_is(picture: Image.Image, style: ImageStyle) -> np.ndarray | None:
    """A picture that could be a training image is best left alone."""
    if picture.size != style.shape[::-1]:
        return None
    shades = np.asarray(picture.convert("L"), np.float32)
    paper, ink = paper_and_ink(shades[None], (0, 255))
    darkness = (shades - paper) / (ink - paper)
    extent = np.array([(darkness > 0.5).any(axis).sum() for axis in (1, 0)]) / style.box
    drift = np.abs(slants(darkness.reshape(1, -1), style.shape)[0, :2] - style.centre).max()
    is_clean = np.percentile(darkness, 10) < 0.05
    return (
        darkness if is_clean and 0.8 < extent.max() < 1.1 and drift < 1.2 * style.wander else None
    )
