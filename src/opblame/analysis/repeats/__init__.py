"""Folds the parts of a model that repeat, such as a transformer's blocks, into layers."""
