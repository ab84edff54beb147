"""The norm balls, the margin loss, and FGSM and PGD."""
