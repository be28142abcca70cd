import numpy as np
from PIL import Image

from digitlab.data.dataset import Source
from digitlab.legacy import readings


def first_readings(path):
    """The ways in which version 0.1 may have read it."""
    return list(readings.first_readings(Source(str(path))))


def same_images(dataset, images, labels):
    """Whether the dataset has exactly these images with these labels, in any order."""
    found = [
        (row.tobytes(), str(dataset.classes[label]))
        for part in (dataset.train, dataset.test)
        for row, label in zip(part.pixels, part.labels, strict=True)
    ]
    expected = [(x.tobytes(), str(y)) for x, y in zip(images, np.asarray(labels), strict=True)]
    return sorted(found) == sorted(expected)


def save_pictures(folder, images, names):
    for image, name in zip(images, names, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / name, "PPM" if name.endswith("ppm") else "PNG")
