"""Witness searches, the rule that rejects on their evidence, and its metrics."""
