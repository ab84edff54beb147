"""Witness searches, the rule that rejects on their evidence, and its metrics.

A witness is a targeted adversarial example: a point within ε of an image that the model assigns
to a target class. The targets are the protected classes or, without any, every other class.
"""
