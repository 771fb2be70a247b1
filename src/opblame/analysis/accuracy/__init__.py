"""Says whether two runs computed the same values, and what a difference means."""
