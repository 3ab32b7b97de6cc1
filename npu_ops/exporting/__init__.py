"""The operators as standard ONNX, for both of torch's exporters."""
