"""The report: one model of it, and every format from that model."""
