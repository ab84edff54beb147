"""A calibrated rule, saved to a file and put in front of new images."""
