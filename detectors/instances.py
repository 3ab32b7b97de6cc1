"""One image's detections, under Detectron2's field names."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any

from samesight import Detections, SamesightError


class Instances:
    """Fields of one length, as attributes. `postprocess` gives these:

    pred_boxes: (N, 4) float32, x0 y0 x1 y1 in the image's pixels. scores: (N,) float32, best first.
    pred_classes: (N,) int64. pred_masks: (N, height, width) bool, or in its place pred_masks_rle: COCO's run lengths.
    pred_keypoints: (N, K, 3) float32 of x, y and score, from pred_keypoint_heatmaps: (N, K, 56, 56) logits.
    Rotated pred_boxes are (N, 5): cx cy w h and an anticlockwise angle in degrees.
    """

    def __init__(self, image_size: tuple[int, int], **fields: Any) -> None:
        """image_size: height and width."""
        self.image_size = image_size
        for name, values in fields.items():
            self.set(name, values)

    @staticmethod
    def cat(instance_lists: Sequence["Instances"]) -> "Instances":
        """The rows of each in turn. They have one image size and the same fields."""
        import torch

        if len({(tuple(each.image_size), *sorted(each.get_fields())) for each in instance_lists}) != 1:
            raise SamesightError("only Instances of one image size and the same fields can be joined.")
        fields: dict[str, Any] = {}
        for name, first in instance_lists[0].get_fields().items():
            parts = [each.get(name) for each in instance_lists]
            join = torch.cat if torch.is_tensor(first) else getattr(first, "cat", None)
            fields[name] = join(parts) if join else list(chain(*parts))
        return Instances(instance_lists[0].image_size, **fields)

    def set(self, name: str, value: Any) -> None:
        lengths = {key: len(values) for key, values in (self.get_fields() | {name: value}).items()}
        if len({*lengths.values()}) > 1:
            raise SamesightError(f"the fields of Instances must have one length, not {lengths}.")
        setattr(self, name, value)

    def remove(self, name: str) -> None:
        delattr(self, name)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"these Instances have no {name}, only {', '.join(self.get_fields())}.")

    def get_fields(self) -> dict[str, Any]:
        return {name: values for name, values in vars(self).items() if name != "image_size"}

    def has(self, name: str) -> bool:
        return name in self.get_fields()

    def get(self, name: str) -> Any:
        return getattr(self, name)

    def to(self, *arguments: Any, **keywords: Any) -> "Instances":
        """As `Tensor.to`, for each field that is a tensor."""
        fields = {
            name: values.to(*arguments, **keywords) if hasattr(values, "to") else values
            for name, values in self.get_fields().items()
        }
        return Instances(self.image_size, **fields)

    def __len__(self) -> int:
        return next(map(len, self.get_fields().values()), 0)

    def __getitem__(self, rows: Any) -> "Instances":
        """rows: an index, a slice, or a tensor of indices or booleans."""
        import torch

        if isinstance(rows, str):
            raise KeyError(
                f'these are the Instances themselves. For {{"{rows}": ...}}, use detectors.DefaultPredictor.'
            )
        taken = torch.arange(len(self))[rows].reshape(-1).tolist()
        fields = {
            name: [values[row] for row in taken] if isinstance(values, list) else values[taken]
            for name, values in self.get_fields().items()
        }
        return Instances(self.image_size, **fields)

    def detections(self) -> Detections:
        """As `samesight.compare` and `samesight.assert_same` take them."""
        fields = self.get_fields()
        masks = fields.get("pred_masks_rle", fields.get("pred_masks"))
        boxes = getattr(self.pred_boxes, "tensor", self.pred_boxes)
        if boxes.shape[1:] == (5,):
            boxes = boxes.double() * boxes.double().new_tensor([1, 1, 1, 1, -math.pi / 180])
        return Detections(boxes, self.scores, self.pred_classes, masks, fields.get("pred_keypoints"))

    def __repr__(self) -> str:
        fields = "".join(f", {name}={values!r}" for name, values in self.get_fields().items())
        return f"Instances(image_size={self.image_size}{fields})"
