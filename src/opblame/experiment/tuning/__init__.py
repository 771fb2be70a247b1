"""Searches for a setup or a rewrite that makes a model faster, and proves the gain."""
