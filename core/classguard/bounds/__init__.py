"""Convex outer bounds on a ReLU network, and the radii that they certify."""
