"""The models and their ports. Those that are held out, and their photographs, had no part in any fit."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from samesight.benchmarks.published import heads
from samesight.benchmarks.published.quantisers import QUANTISERS


class Port(NamedTuple):
    name: str
    file: str | None = None
    """Under the public data, or the name of a quantiser. Without one it is the reference's."""
    on: str | None = None
    fault: Mapping[str, Any] = {}
    """The settings that it gets wrong."""


class Published(NamedTuple):
    name: str
    source: str
    """A file under the public data, or an id on Hugging Face's hub."""
    labels: str
    settings: Mapping[str, Any] = {}
    held_out: bool = False
    own_ports: tuple[Port, ...] = ()
    """Those that others have published. The first int8 port carries the faults."""
    slow: bool = False
    """It gets a few ports only."""
    lacks: tuple[str, ...] = ()
    """The ports that fail to run."""


_YOLOX = {
    "decoder": "yolox",
    "channels": "bgr",
    "scale": 1,
    "resize": "letterbox",
    "pad_position": "top-left",
}
_NANODET = {
    "channels": "bgr",
    "scale": 1,
    "mean": (103.53, 116.28, 123.675),
    "std": (57.375, 57.12, 58.395),
    "resize": "letterbox",
    "filter": "opencv-linear",
}
_PICODET = {
    "resize": "stretch",
    "channels": "rgb",
    "scale": 255,
    "mean": (0.485, 0.456, 0.406),
    "std": (0.229, 0.224, 0.225),
}
_FASTEST = {"resize": "stretch", "channels": "bgr", "scale": 255, "nms_iou": 0.45}
MODELS = (
    Published("YOLOv8n", "yolov8n.onnx", "coco"),
    Published(
        "YOLOv5n",
        "zoo/yolov5n/yolov5n-fp16.tflite",
        "coco",
        own_ports=(Port("published int8", "zoo/yolov5n/yolov5n-int8.tflite"),),
    ),
    Published(
        "YOLOv8n in TFLite",
        "zoo/yolov8n-tflite-a/yolov8n_int8.tflite",
        "coco",
        own_ports=(Port("published int8", "zoo/yolov8n-tflite-a/yolov8n_full_integer_quant.tflite"),),
    ),
    Published("YOLOX-nano", "zoo/yolox-nano/yolox_nano.onnx", "coco", _YOLOX),
    Published(
        "DETR", "facebook/detr-resnet-50", "coco-91", {"size": "512x384", "resize": "stretch"}, slow=True
    ),
    Published("ResNet-18", "timm/resnet18.a1_in1k", "imagenet"),
    Published("MobileNetV3", "timm/mobilenetv3_small_100.lamb_in1k", "imagenet"),
    Published(
        "MLPerf Tiny's MobileNet",
        "zoo/mlperf-vww/vww_96_float.tflite",
        "person",
        {"scale": 255},
        own_ports=(Port("published int8", "zoo/mlperf-vww/vww_96_int8.tflite"),),
    ),
    Published("DeepLabv3", "zoo/deeplabv3/lite-model_deeplabv3_1_metadata_2.tflite", "voc"),
    Published("NanoDet-m", "zoo/nanodet-m/nanodet_m_320.onnx", "coco", _NANODET),
    Published(
        "YOLO11n",
        "yolo11n.xml",
        "coco",
        own_ports=(Port("published int8", "zoo/yolo11n-openvino-int8"), Port("bf16", on="openvino:bf16")),
    ),
    Published(
        "SSD MobileNet",
        "data/coral/coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite",
        "coco-90",
    ),
    Published("RegNetY", "timm/regnety_002.pycls_in1k", "imagenet"),
    Published("EfficientNet-B0", "timm/efficientnet_b0.ra_in1k", "imagenet"),
    Published("PicoDet-S", "picodet-onnxruntime/coco/picodet_s_320_coco.onnx", "coco", _PICODET),
    Published(
        "DEIMv2-Atto", "DEIMv2-ONNX-Sample/model/deimv2_hgnetv2_atto_coco.onnx", "coco", lacks=("int8",)
    ),
    Published(
        "FastestDet",
        "FastestDet/example/onnx-runtime/FastestDet.onnx",
        "coco",
        _FASTEST | {"decoder": heads.fastest_det},
    ),
    Published(
        "Yolo-FastestV2",
        "yolo-fastestv2-opencv/model.onnx",
        "coco",
        _FASTEST | {"decoder": heads.yolo_fastest},
    ),
    Published("YOLO11n-seg", "zoo/yolo11n-seg/yolo11n-seg_int8.tflite", "masks"),
    Published("DeiT-Tiny", "timm/deit_tiny_patch16_224.fb_in1k", "imagenet"),
    Published("ConvNeXt-Atto", "timm/convnext_atto.d2_in1k", "imagenet"),
    Published("YOLO26n", "yolo26n.onnx", "coco"),
    Published(
        "YOLOv5-Lite-e",
        "Yolov5-Lite-Raspberry-Pi/v5Lite-e-sim-320.onnx",
        "coco",
        _FASTEST | {"resize": "letterbox", "channels": "rgb", "decoder": heads.yolov5_lite},
    ),
    Published("MobileNetV4", "timm/mobilenetv4_conv_small.e2400_r224_in1k", "imagenet"),
    Published("MobileNetV2", "timm/mobilenetv2_100.ra_in1k", "imagenet", held_out=True),
    Published(
        "DEIMv2-Femto",
        "DEIMv2-ONNX-Sample/model/deimv2_hgnetv2_femto_coco.onnx",
        "coco",
        held_out=True,
        lacks=("int8",),
    ),
    Published(
        "YOLOv6-Lite-S",
        "yolov6lite_s.onnx",
        "coco",
        _FASTEST | {"resize": "letterbox", "channels": "rgb", "decoder": "yolov5"},
        held_out=True,
    ),
    Published(
        "Yolo-Fastest-XL",
        "yolo-fastest-xl.onnx",
        "coco",
        _FASTEST | {"channels": "rgb", "decoder": heads.rows_by_grid},
        held_out=True,
    ),
)
_ROUNDED = (
    Port("int8", on="onnxruntime:int8"),
    Port("fp16", on="onnxruntime:fp16"),
    Port("bf16", on="openvino:bf16"),
    *(Port(name, name) for name in QUANTISERS),
)
_PORTS_OF_A_SLOW_MODEL = 3


def ports_of(model: Published, reference: Path, settings: Any) -> Iterator[Port]:
    """settings: those that the reference runs with."""
    rounded = model.own_ports + (_ROUNDED if reference.suffix == ".onnx" else ())
    rounded = tuple(port for port in rounded if port.name not in model.lacks)
    yield from rounded[: _PORTS_OF_A_SLOW_MODEL if model.slow else None]
    faults: dict[str, dict[str, Any]] = {
        "other channel order": {"channels": "rgb" if settings.channels == "bgr" else "bgr"},
        "nearest resize": {"filter": "nearest"},
        "half the contrast": {"scale": 2 * settings.scale},
        "other resize mode": {
            "resize": "letterbox" if settings.resize == "stretch" else "stretch",
            "crop_fraction": 1,
        },
    }
    if settings.resize == "letterbox":
        faults["black padding"] = {"pad_value": 0}
    carrier = next((port for port in rounded if "int8" in port.name and "weights" not in port.name), None)
    for name, fault in list(faults.items())[: 1 if model.slow else None]:
        yield (
            carrier._replace(name=f"{carrier.name}, {name}", fault=fault)
            if carrier
            else Port(name, fault=fault)
        )
    if rounded and not model.slow:
        yield Port("other channel order", fault=faults["other channel order"])
