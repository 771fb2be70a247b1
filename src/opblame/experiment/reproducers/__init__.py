"""Writes folders that show one node's problem without opblame."""

GROWTH = (0, 1, 2, 5)
"""Each attempt at a reproducer adds this many layers of neighbours to the piece of the attempt before."""
