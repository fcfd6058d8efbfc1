"""Finished runs, grouped and compared. Nothing here imports torch or reads a data set."""
