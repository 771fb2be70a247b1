"""Finds the first node whose result is wrong."""
