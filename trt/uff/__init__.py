"""UFF models, read into ONNX."""
