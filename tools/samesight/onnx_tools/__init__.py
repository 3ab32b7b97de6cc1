"""The one toolbox for ONNX graphs: reading, cutting, fp16, int8 and sensitivity analysis."""
