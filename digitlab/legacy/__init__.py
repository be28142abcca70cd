"""What earlier releases stored differently. Nothing else in the package knows an old format.

A model's file is the exception: `Network.load` travels with each model, and reads every format.
"""
