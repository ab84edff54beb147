"""The form that describes a run, and its check."""
