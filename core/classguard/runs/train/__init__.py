"""A training job: its settings, its starting point, its checkpoints and its pipeline."""
