load("@samesight//:defs.bzl", "samesight_test")

IMAGES = glob(["images/*.png"])

SETTINGS = {"labels": [
    "red",
    "green",
    "blue",
]}

samesight_test(
    name = "patches",
    images = IMAGES,
    model = "patches.onnx",
    runners = [
        "onnxruntime",
        "openvino",
        "tensorrt:fp16",
    ],
    settings = SETTINGS,
)

# It fails: this port expects BGR, and its report shows that it takes blue for red.
samesight_test(
    name = "faulty",
    against = "patches_bgr.onnx",
    images = IMAGES,
    model = "patches.onnx",
    recording = "recordings/patches",
    runners = ["onnxruntime"],
    settings = SETTINGS,
    tags = ["manual"],
)
