"""Backpropagation with no framework: `reference` to learn from, the rest to be fast."""
