"""Tables and exports made from a run."""
