"""Reads and writes MLIR in TensorFlow's dialect. Nothing here imports TensorFlow."""
