"""Shared widgets. Like every view, they show what the core computes."""
