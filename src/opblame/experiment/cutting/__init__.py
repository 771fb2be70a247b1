"""Cuts a piece out of a model, and runs it as a model of its own."""
