"""From a run to a guard and a report."""
