"""ONNX graphs: read from any format, and rewritten as TensorRT is to build them."""
