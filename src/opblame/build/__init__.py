"""Makes a capture: its stages and launches, their matches to nodes, and their times."""
