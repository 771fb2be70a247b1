"""A stage's dataflow as a picture."""
