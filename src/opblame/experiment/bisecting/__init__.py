"""Searches the published releases of a runtime for the one that changed a model's time or result."""
