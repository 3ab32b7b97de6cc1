"""DETR as people run it without samesight: through transformers, and on each bare library."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image

from samesight.base.arrays import Array
from samesight.base.quiet import quiet
from samesight.core.ids import ImageId
from samesight.core.results import Results
from samesight.models.types import INPUT
from samesight.runners.base import Target
from samesight.runners.torch_support import as_arrays, autocast, configured, on_device
from samesight.tasks.detections.result import RECORDED_FROM, Detections

Bare = Callable[[Array], Mapping[str, Array]]


def through_transformers(
    folder: Path, paths: Mapping[ImageId, Path], target: Target
) -> Callable[[], Results]:
    """From file to boxes in eager fp32, as the model's own documentation does it."""
    library: Any = transformers
    with quiet():
        processor = library.AutoImageProcessor.from_pretrained(folder)
        model = library.AutoModelForObjectDetection.from_pretrained(folder).eval().to(target.device)

    def detect(path: Path) -> Detections:
        image = Image.open(path).convert("RGB")
        with configured(target), torch.inference_mode():
            outputs = model(**processor(images=image, return_tensors="pt").to(target.device))
            [found] = processor.post_process_object_detection(outputs, RECORDED_FROM, [image.size[::-1]])
        return Detections(found["boxes"], found["scores"], found["labels"])

    return lambda: Results(by_image={key: detect(path) for key, path in paths.items()}, name="transformers")


def bare_library(target: Target, module: Any, build: Path | None) -> Bare:
    """From input tensor to output tensors, with the library's defaults, on the file that the runner built."""
    if target.runner == "openvino":
        hint = {"fp32": "f32", "bf16": "bf16", "fp16": "f16"}[target.precision]
        options = {"INFERENCE_PRECISION_HINT": hint, "INFERENCE_NUM_THREADS": target.threads}
        import openvino

        compiled = openvino.compile_model(build, "CPU", options)
        return lambda image: dict(zip(("logits", "pred_boxes"), compiled(image).to_tuple(), strict=True))
    if target.runner == "onnxruntime":
        import onnxruntime

        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = target.threads
        provider = "CPUExecutionProvider" if target.device == "cpu" else "CUDAExecutionProvider"
        session = onnxruntime.InferenceSession(build, settings, [provider])
        return lambda image: dict(
            zip(("logits", "pred_boxes"), session.run(None, {INPUT: image}), strict=True)
        )
    if build and build.suffix == ".onnx":
        from samesight.engine.model import CompiledModel

        model = CompiledModel(build, target.threads, in_bf16=target.precision == "bf16")
        return lambda image: model({INPUT: image})
    with quiet():
        function = (
            torch._inductor.aoti_load_package(str(build)) if build else on_device(module, target.device)
        )

    def in_torch(image: Array) -> Mapping[str, Array]:
        order = torch.contiguous_format if build else torch.channels_last
        with configured(target), autocast(target), torch.inference_mode():
            return as_arrays(function(torch.from_numpy(image).to(target.device, memory_format=order)))

    return in_torch
