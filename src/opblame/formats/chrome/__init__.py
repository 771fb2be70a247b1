"""This package reads Chrome's trace format, which ONNX Runtime, Glow, PyTorch and JAX write."""
