"""Backpropagation compiled by Numba: the mathematics of `reference`, made fast."""
