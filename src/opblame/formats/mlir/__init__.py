"""MLIR's printed form, read without knowing its dialects."""
