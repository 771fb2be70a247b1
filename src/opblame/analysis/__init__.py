"""Answers questions about a capture, without any I/O."""
