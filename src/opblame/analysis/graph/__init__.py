"""Turns a stage's dataflow into the data of a picture."""
