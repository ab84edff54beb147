"""A run's tables, plots and images."""
