"""Datasets: reading them, splitting them and feeding them to a network."""
