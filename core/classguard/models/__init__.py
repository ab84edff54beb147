"""Load, describe and speed up a classifier."""
