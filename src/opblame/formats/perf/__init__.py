"""This package reads the samples that `perf script` prints, and finds their addresses in a binary."""
