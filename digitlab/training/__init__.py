"""From a Config and a dataset to a trained Network: first weights, feed and the epoch loop."""
