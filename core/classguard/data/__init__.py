"""Datasets, image decoding, and the mapping from dataset labels to model outputs."""
