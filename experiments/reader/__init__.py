"""The made scenes that train_reader.py learns from."""
