"""The examples in each command's help. The flags that they use are listed first."""

EXAMPLES = {
    "demo": ["demo --html demo.html"],
    "run": ["run model.onnx photos/ --on openvino --out results.json"],
    "check": [
        "check ultralytics:best.pt photos/ --against best.onnx --html report.html",
        "check model.onnx photos/ --against predict:app.py:detect",
        "check model.onnx photos/ --on openvino:int8 --max-loss 3",
    ],
    "compare": ["compare reference.json device.json --images photos/ --html report.html"],
    "explain": [
        "explain model.onnx photos/ --against port.onnx --html report.html",
        "explain reference.json device.json",
    ],
    "repair": ["repair model.onnx photos/ --on openvino:int8 --max-loss 2 --out small.onnx"],
    "bench": ["bench model.onnx photos/ --on onnxruntime --on openvino --threads 4"],
    "convert": [
        "convert microsoft/resnet-50 --out float.tflite",
        "convert float.tflite calibration/ --precision int8 --out int8.tflite",
    ],
    "doctor": ["doctor"],
}
