"""Further work on a few images of a stored run."""
