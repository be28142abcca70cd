"""Backpropagation with no framework: `reference` to learn from, `kernels` to be fast."""
