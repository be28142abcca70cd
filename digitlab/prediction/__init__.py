"""Read pictures and data files: the detector's marks, their rows, and a label for each digit."""
