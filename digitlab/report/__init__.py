"""A study's answer in words, figures and one HTML page, built from stored runs only."""
