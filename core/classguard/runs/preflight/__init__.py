"""The check before a run, and the plan that it makes."""
