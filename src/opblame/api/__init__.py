"""The public functions. Each puts backends, store and analysis together for one job."""
