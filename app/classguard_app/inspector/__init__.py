"""One image, beside its witness."""
