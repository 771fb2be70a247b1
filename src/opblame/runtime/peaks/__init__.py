"""Measures what this machine can do at most, with loops of machine code, and keeps the result."""
