"""Saved weights, and recognising the architecture that they belong to."""
