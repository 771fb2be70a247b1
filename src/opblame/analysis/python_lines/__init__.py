"""Answers questions about the lines of Python that a model's nodes came from."""
