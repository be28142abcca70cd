"""The scale of raw pixels: its ends, and which of them is paper."""

import numpy as np

from digitlab.model.preparation import corners, darkness

USUAL_RANGES = (0.0, 1.0), (-1.0, 1.0), (0.0, 16.0), (0.0, 255.0)
STANDARDISED_RANGE = 0.0, 2.0  # from the mean to two standard deviations


def pixel_range(pixels: np.ndarray) -> tuple[float, float]:
    """The usual scale that the values fill, allowing for resampling's overshoot; else their own."""
    least, most = float(pixels.min()), float(pixels.max())
    for low, high in USUAL_RANGES:
        slack = 0 if pixels.dtype == np.uint8 else 0.15 * (high - low)
        if low - slack <= least and (low + high) / 2 < most <= high + slack:
            return low, high
    return least, most


def without_strays(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Clip values that lie far outside what other images reach. Also returns the rows clipped."""
    rows = pixels.reshape(len(pixels), -1)
    lows, highs = rows.min(axis=1).astype(float), rows.max(axis=1).astype(float)
    low, high = np.quantile(lows, 0.05, method="higher"), np.quantile(highs, 0.95, method="lower")
    stray = (lows < low - (high - low)) | (highs > high + (high - low))
    if len(rows) < 10 or not stray.any() or stray.all() or low >= high or is_standardised(pixels):
        return pixels, np.zeros(0, int)
    ends = np.array([lows[~stray].min(), highs[~stray].max()], pixels.dtype)
    return pixels.clip(*ends), np.flatnonzero(stray)


def is_standardised(pixels: np.ndarray) -> bool:
    """Whether each pixel was centred and scaled on its own, as by scikit-learn's StandardScaler."""
    if pixels.dtype == np.uint8:
        return False
    rows = pixels[:: len(pixels) // 2000 + 1].clip(-10, 10)
    centred = np.median(np.abs(rows.mean(axis=0))) < 0.05 + 1.5 / len(rows) ** 0.5
    return bool(centred and rows.min() < -1.3 and rows.max() > 2 and 0.5 < rows.std() < 1.5)


def paper_and_ink(images: np.ndarray, pixel_range: tuple[float, float]) -> tuple[float, float]:
    """Corners are paper. With dark ink the scale runs backwards, so that paper is always 0."""
    low, high = map(float, pixel_range)
    return (
        (high, low)
        if corners(images).mean() > max(images.mean(), (low + high) / 2)
        else (low, high)
    )


def has_clean_paper(images: np.ndarray, pixel_range: tuple[float, float]) -> bool:
    """Whether grey images are ink on a blank ground, as MNIST's are, or were standardised."""
    some = images[:: len(images) // 500 + 1]
    is_blank = darkness(some, *paper_and_ink(some, pixel_range)) < 0.1
    rim = np.concatenate([is_blank[:, 0], is_blank[:, -1], is_blank[..., 0], is_blank[..., -1]], 1)
    is_clean = np.mean(rim.mean(axis=1) > 0.25) > 0.9 and is_blank.mean() > 0.25
    return bool(is_clean) or pixel_range == STANDARDISED_RANGE
