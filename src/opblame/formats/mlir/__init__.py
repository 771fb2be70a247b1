"""This package reads MLIR's printed form without knowing its dialects."""
