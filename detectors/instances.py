"""One image's detections, under Detectron2's field names."""

from typing import Any

from samesight import Detections, SamesightError


class Instances:
    """Fields of one length, as attributes. `postprocess` gives these:

    pred_boxes: (N, 4) float32, x0 y0 x1 y1 in the image's pixels. scores: (N,) float32, best first.
    pred_classes: (N,) int64. pred_masks: (N, height, width) bool, or in its place pred_masks_rle: COCO's run lengths.
    """

    def __init__(self, image_size: tuple[int, int], **fields: Any) -> None:
        """image_size: height and width."""
        lengths = {name: len(values) for name, values in fields.items()}
        if len(set(lengths.values())) > 1:
            raise SamesightError(f"the fields of Instances must have one length, not {lengths}.")
        self.image_size = image_size
        self.__dict__.update(fields)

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
        return Detections(self.pred_boxes, self.scores, self.pred_classes, masks)

    def __repr__(self) -> str:
        fields = "".join(f", {name}={values!r}" for name, values in self.get_fields().items())
        return f"Instances(image_size={self.image_size}{fields})"
