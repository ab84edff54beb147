"""The pipeline, its events and the run file."""
