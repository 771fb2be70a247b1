"""Draws the answers: for a terminal, or as files."""
