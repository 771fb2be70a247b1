"""PyTorch's profiler, and any other producer of Chrome traces."""
