"""Detectron2's `DefaultPredictor`, on the compiled model."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from detectors.compiler.module import CompiledModel
from detectors.config.limits import shown
from detectors.instances import Instances
from detectors.postprocessing import postprocess
from detectors.predictor import Predictor
from detectors.preprocessing import is_one_image, padded, resized_as_it_is
from detectors.structures import Boxes, RotatedBoxes
from samesight import SamesightError
from samesight.plugin import explained

Prediction = dict[str, Any]
"""Has "instances"."""


class _Types(NamedTuple):
    instances: Any
    boxes: Any
    rotated_boxes: Any


@cache
def _result_types() -> _Types:
    try:
        from detectron2 import structures
    except ImportError as error:
        # The second is a clone of its repository in the working folder, which Python takes for an empty package.
        if error.name not in ("detectron2", "detectron2.structures"):
            logging.getLogger("samesight").warning(
                "Detectron2 cannot be imported (%s), so the results have samesight's own types.", error
            )
        return _Types(Instances, Boxes, RotatedBoxes)
    return _Types(structures.Instances, structures.Boxes, structures.RotatedBoxes)


@contextmanager
def _with_threads(count: int | None) -> Iterator[None]:
    with ExitStack() as stack:
        if count:
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        yield


class BatchModel(nn.Module):
    """Takes and gives what Detectron2's models do, so that its `inference_on_dataset` can run it."""

    def __init__(self, compiled: CompiledModel, threads: int | None) -> None:
        super().__init__()
        self.compiled, self.threads = compiled, threads
        self.eval()

    def forward(self, batched_inputs: Sequence[Mapping[str, Any]]) -> list[Prediction]:
        """Each has "image", (3, H, W) as the model takes it, and may have the original's "height" and "width"."""
        advice = 'Give a list of dicts, each with an "image" of (3, height, width).'
        with explained("these are not the inputs of a Detectron2 model", advice):
            images = [
                torch.as_tensor(each["image"]).permute(1, 2, 0).numpy(force=True) for each in batched_inputs
            ]
        if not images or not all(image.size and image.shape[2] == 3 for image in images):
            raise SamesightError(
                f"the images are {shown([image.shape for image in images])}, channels last. {advice}"
            )
        originals = [
            (each.get("height", image.shape[0]), each.get("width", image.shape[1]))
            for each, image in zip(batched_inputs, images, strict=True)
        ]
        with _with_threads(self.threads):
            return self.detect(images, originals)

    def detect(
        self, images: Sequence[NDArray[Any]], originals: Sequence[tuple[int, int]]
    ) -> list[Prediction]:
        """images: (H, W, 3), resized and in the model's order of channels. originals: heights and widths."""
        are_bytes = all(image.dtype == np.uint8 for image in images)
        batch, sizes = map(torch.from_numpy, padded(images, np.uint8 if are_bytes else np.float32))
        outputs = self.compiled(batch, sizes) if are_bytes else self.compiled.run_on_floats(batch, sizes)
        types, predictions = _result_types(), []
        as_boxes = types.rotated_boxes if self.compiled.config.rotated else types.boxes
        for found in postprocess(outputs, sizes, originals):
            fields = found.get_fields() | {"pred_boxes": as_boxes(found.pred_boxes)}
            predictions.append({"instances": types.instances(found.image_size, **fields)})
        return predictions


class DefaultPredictor:
    """Takes the place of `detectron2.engine.DefaultPredictor`."""

    def __init__(
        self,
        cfg: Any,
        *,
        threads: int | None = None,
        precision: str | None = None,
        device: str | None = None,
        calibration: Any = None,
    ) -> None:
        """Compiles the architecture the first time that this machine meets it.

        cfg: Detectron2's `CfgNode`, or any config that `Predictor` takes. Its MODEL.WEIGHTS names the checkpoint.
        threads: on the CPU; by default torch's. precision, device, calibration: as for `Predictor`.
        """
        if threads is not None and (type(threads) is not int or threads < 1):
            raise SamesightError(f"threads is {shown(threads)}. Give a whole number from 1, or None.")
        with _with_threads(threads):
            compiled = Predictor(
                cfg, precision=precision, device=device or _device_in(cfg), calibration=calibration
            ).model
        self.model = BatchModel(compiled, threads)
        self.cfg = cfg.clone() if hasattr(cfg, "clone") else compiled.config
        self.input_format = compiled.config.pixel_format

    @property
    def metadata(self) -> Any:
        """Detectron2's, of the first of DATASETS.TEST."""
        splits = self.cfg.get("DATASETS", {}).get("TEST") if isinstance(self.cfg, Mapping) else ()
        if not splits:
            raise AttributeError(
                "metadata comes from DATASETS.TEST of a Detectron2 CfgNode, and there is none."
            )
        from detectron2.data import MetadataCatalog

        return MetadataCatalog.get(splits[0])

    def __call__(self, original_image: Any) -> Any:
        """{"instances": ...} for an array of (height, width, 3) in BGR, a file or a Pillow image.

        A list of images gives a list. Each runs by itself, so that none changes another's padding.
        """
        if not is_one_image(original_image) and isinstance(
            original_image, list | tuple | np.ndarray | torch.Tensor
        ):
            return [self(image) for image in original_image]
        with _with_threads(self.model.threads):
            image, size = resized_as_it_is(original_image, self.model.compiled.config)
            return self.model.detect([image], [size])[0]


def _device_in(cfg: Any) -> str | None:
    """Every config says "cuda" unless it was changed, so that one means the GPU if there is one."""
    model = cfg.get("MODEL") if isinstance(cfg, Mapping) else None
    device = model.get("DEVICE") if isinstance(model, Mapping) else None
    return None if device == "cuda" else device
