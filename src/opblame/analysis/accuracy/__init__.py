"""Whether two runs computed the same, and what a difference means."""
