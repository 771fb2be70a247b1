"""Turns the frames that a tool found into those that a capture keeps, and collects their lines of source."""
