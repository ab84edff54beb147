"""The table of conditions, the attacks in it, and their norm balls and margin losses."""
