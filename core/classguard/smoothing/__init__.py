"""Randomized smoothing: noise, confidence bounds, certificates and denoisers."""
