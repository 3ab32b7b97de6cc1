"""A TensorRT predictor for ONNX, Caffe and UFF models."""
