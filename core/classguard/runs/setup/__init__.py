"""Bringing a model and a dataset together, for a new run or a stored one."""
