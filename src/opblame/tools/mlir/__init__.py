"""Any MLIR compiler's files: modules, pass logs, its binary, and perf's samples in that."""
