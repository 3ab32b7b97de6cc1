"""Caffe models, read into ONNX."""
