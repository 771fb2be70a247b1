"""The names, reports and markers of onnx-mlir."""
