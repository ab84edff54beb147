"""Convex bounds on a ReLU network (IBP, Wong–Kolter, CROWN), and the radii that they certify."""
