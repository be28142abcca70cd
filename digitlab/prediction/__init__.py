"""Read real handwriting: picture, ink, separate digits, redrawn like the training images."""
