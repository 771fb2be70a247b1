"""This package reads ONNX models, cuts them, and prepares copies of them for a compiler."""
