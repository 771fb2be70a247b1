"""Answers what only a run on a device asks: about its ranks, and about what changed on the device."""
