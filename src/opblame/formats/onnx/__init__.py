"""ONNX models: their nodes, their inputs, their pseudo-code, and a copy made ready for a compiler."""
