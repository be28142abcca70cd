"""A stage of convolution and max-pooling in plain NumPy, for `reference`.

A convolution is a small dense layer, applied to every square patch of an image with the same
weights. So its gradients are a dense layer's, added up over the patches. Pooling then keeps the
largest sum of each 2x2 block, and on the way back only that one gets the delta.

Images have the axes (image, y, x, channel), and W has (y, x, channel in, channel out).
"""

import numpy as np

from digitlab.model.layers import Conv, corners, patches


class ConvLayer:
    def __init__(self, start: Conv) -> None:
        self.W, self.b, self.padding = start.weights.copy(), start.bias.copy(), start.padding

    def forward(self, a: np.ndarray) -> np.ndarray:
        self.patches = patches(a, len(self.W), self.padding)
        pools = np.stack(corners(np.tensordot(self.patches, self.W, axes=3) + self.b))
        self.winners = pools.argmax(axis=0)
        return pools.max(axis=0)

    def gradients(self, delta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = 0, 1, 2
        return np.tensordot(self.patches, self._unpool(delta), (places, places)), delta.sum(places)

    def backward(self, delta: np.ndarray) -> np.ndarray:
        """A pixel sums the deltas of every patch that it lies in."""
        delta = self._unpool(delta)
        (count, height, width, _), (size, _, channels, _) = delta.shape, self.W.shape
        error = np.zeros((count, height + size - 1, width + size - 1, channels), delta.dtype)
        for y, x in np.ndindex(size, size):
            error[:, y : y + height, x : x + width] += delta @ self.W[y, x].T
        inside = slice(self.padding, -self.padding or None)
        return error[:, inside, inside]

    def _unpool(self, delta: np.ndarray) -> np.ndarray:
        """Put each pool's delta where its largest sum was."""
        spread = np.zeros((*self.patches.shape[:3], len(self.b)), delta.dtype)
        for index, corner in enumerate(corners(spread)):
            corner[:] = delta * (self.winners == index)
        return spread
