"""A TensorRT predictor for ONNX, Caffe and UFF models."""

from trt.classifying import Prediction, image_to_nchw, top_classes
from trt.nodes import Node
from trt.predictor import Predictor
from trt.runtime.dlpack import DeviceArray

__all__ = ["DeviceArray", "Node", "Prediction", "Predictor", "image_to_nchw", "top_classes"]
