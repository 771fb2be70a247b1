"""What ONNX Runtime writes: its optimised models and its profile."""
