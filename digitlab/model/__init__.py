"""The values that everything passes around: a Config, a Network and its Metrics."""
