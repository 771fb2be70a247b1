"""Runs two models with their inner tensors exposed, to align their layers and measure each one's error."""
