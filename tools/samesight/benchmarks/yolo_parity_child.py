"""Ultralytics' side of `yolo_parity`: exports of seeded models, and its predictions for ./images from each."""

import importlib
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from PIL import Image

ultralytics = importlib.import_module("ultralytics")

_WIDE = [192, 320]
_EXPORTS: dict[str, tuple[str, dict[str, Any]]] = {
    "v8": ("yolov8n", {"imgsz": 256}),
    "v8-nms": ("yolov8n", {"imgsz": 256, "nms": True}),
    "v10-end2end": ("yolov10n", {"imgsz": 256, "nms": False}),
    "11-wide": ("yolo11n", {"imgsz": _WIDE}),
    "11-dynamic": ("yolo11n", {"imgsz": _WIDE, "dynamic": True}),
    "11-seg-wide": ("yolo11n-seg", {"imgsz": _WIDE}),
    "11-seg-nms": ("yolo11n-seg", {"imgsz": 256, "nms": True}),
    "26-end2end": ("yolo26n", {"imgsz": 256, "nms": False}),
    "26-seg-end2end": ("yolo26n-seg", {"imgsz": 256, "nms": False}),
    # Ultralytics approximates the NMS of rotated boxes, so the two are compared before it.
    "11-obb-unsuppressed": ("yolo11n-obb", {"imgsz": _WIDE}),
    "11-obb-nms": ("yolo11n-obb", {"imgsz": 256, "nms": True}),
    "26-obb-end2end": ("yolo26n-obb", {"imgsz": 256, "nms": False}),
    "11-pose-wide": ("yolo11n-pose", {"imgsz": _WIDE}),
    "11-pose-nms": ("yolo11n-pose", {"imgsz": 256, "nms": True}),
    "26-pose-end2end": ("yolo26n-pose", {"imgsz": 256, "nms": False}),
    "rtdetr": ("yolov8n-rtdetr", {"imgsz": 256}),
    "classify": ("yolo11n-cls", {"imgsz": 224}),
    "semantic": ("yolo26n-sem", {"imgsz": 256}),
    "depth": ("yolo26n-depth", {"imgsz": 256}),
}
_TASKS = {
    "seg": "segment",
    "obb": "obb",
    "pose": "pose",
    "classify": "classify",
    "semantic": "semantic",
    "depth": "depth",
}
_IMAGES = sorted(Path("images").glob("*.png"))
_RECORDED_FROM = 0.05
# Ultralytics parts classes for NMS by moving their boxes far apart, which in float32 rounds the later ones' overlaps.
_CLASSES_FOUND = 3


class _Bounded(torch.nn.Module):
    """Unbounded, scores round to 1 and boxes to whole strides, and then ties decide what NMS keeps."""

    def forward(self, logits: torch.Tensor) -> torch.Tensor:
        return 6 * logits / (1 + logits.abs())


def _opened(name: str, **options: Any) -> Any:
    return ultralytics.RTDETR(name) if "rtdetr" in name else ultralytics.YOLO(name, **options)


def _seeded(architecture: str) -> Any:
    """A new model's signal dies out in its norms and its scores start near 0, so both are fitted to the images."""
    torch.manual_seed(0)
    yolo = _opened(f"{architecture}.yaml")
    network, head = yolo.model, yolo.model.model[-1]
    network.names = {index: f"thing {index}" for index in range(len(network.names))}
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0

    def spread_scores(layer: Any, inputs: Any, logits: torch.Tensor) -> None:
        logits = logits - layer.bias[:, None, None]
        layer.weight /= logits.std()
        layer.bias.fill_(-0.5 - (logits / logits.std())[:, :_CLASSES_FOUND].amax(1).quantile(0.99))
        layer.bias[_CLASSES_FOUND:] = -1000

    branches = [branch for name in ("cv3", "one2one_cv3") for branch in getattr(head, name, None) or []]
    for layer in getattr(head, "dec_score_head", []):
        layer.bias.data -= layer.bias.mean() + 4
    hooks = [branch[-1].register_forward_hook(spread_scores) for branch in branches]
    pixels = np.stack([np.asarray(Image.open(path).resize((256, 256))) for path in _IMAGES])
    with torch.no_grad():
        network.train()(torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255)
    for hook in hooks:
        hook.remove()
    for branch in [*branches, *(getattr(head, "cv2", None) or [])]:
        branch.append(_Bounded())
    network.eval()
    return yolo


def _predict(export: str, name: str, **options: Any) -> None:
    task = next((task for word, task in _TASKS.items() if word in export), "detect")
    yolo, arrays = _opened(export, task=task), {}
    for path in Path("even").glob("*.png") if task in ("obb", "semantic") else _IMAGES:
        # With `rect`, a dynamic file is padded only to a multiple of its stride. samesight pads it as a static one.
        [found] = yolo.predict(
            path, conf=_RECORDED_FROM, rect=False, retina_masks=True, device="cpu", **options
        )
        whole = {"classify": found.probs, "semantic": found.semantic_mask, "depth": found.depth}.get(task)
        if whole is not None:
            arrays[f"{path.stem}.whole"] = whole.data.numpy()
            continue
        if found.keypoints is not None:
            arrays[f"{path.stem}.points"] = found.keypoints.data.numpy()
        arrays[f"{path.stem}.boxes"] = (found.obb if task == "obb" else found.boxes).data.numpy()
        if found.masks is not None:
            arrays[f"{path.stem}.masks"] = found.masks.data.numpy().astype(bool)
    np.savez_compressed(f"{name}.npz", **arrays)
    Path(f"{name}.json").write_text(json.dumps(found.names))


def _in_v5_layout(export: str, name: str) -> None:
    """The package no longer writes v5's layout. So a v8 file gets it, each score split in two factors."""
    model = onnx.load(export)
    tail = onnx.parser.parse_graph("""
        tail (float output0) => (float[1, anchors, 85] rows)
        <int64[2] parts = {4, 80}, float floor = {0.01}> {
            table = Transpose<perm = [0, 2, 1]>(output0)
            boxes, scores = Split<axis = 2>(table, parts)
            best = GlobalMaxPool(scores)
            raised = Max(best, floor)
            objectness = Sqrt(raised)
            given_an_object = Div(scores, objectness)
            rows = Concat<axis = 2>(boxes, objectness, given_an_object)
        }""")
    model.graph.node.extend(tail.node)
    model.graph.initializer.extend(tail.initializer)
    model.graph.output[0].CopyFrom(tail.output[0])
    kept = {entry.key: entry.value for entry in model.metadata_props if entry.key in ("stride", "names")}
    onnx.helper.set_model_props(model, kept)
    onnx.save(model, f"{name}.onnx")


def main() -> None:
    warnings.simplefilter("ignore")
    ultralytics.settings.update(sync=False)
    for name, (architecture, options) in _EXPORTS.items():
        print(f"Exporting {name}", flush=True)
        threshold = {"conf": _RECORDED_FROM} if options.get("nms") else {}
        written = _seeded(architecture).export(
            format="onnx", simplify=False, device="cpu", **options, **threshold
        )
        Path(written).rename(f"{name}.onnx")
        size = {"imgsz": _WIDE} if options.get("dynamic") else {}
        _predict(f"{name}.onnx", name, **size, **({"iou": 1.0} if name.endswith("unsuppressed") else {}))
    _in_v5_layout("v8.onnx", "v5-layout")
    _predict("v8.onnx", "v5-layout", iou=0.45)


if __name__ == "__main__":
    main()
