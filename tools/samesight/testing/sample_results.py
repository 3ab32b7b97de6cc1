"""Small results of each kind. version_1/ holds them as the first release stored them, and must never change."""

import numpy as np

from samesight.core.results import ImageInfo, Result, Results, Timing
from samesight.tasks.classes.result import Classes
from samesight.tasks.detections.result import Detections
from samesight.tasks.segmentation.result import SegmentationMap
from samesight.tasks.tensors.result import Tensors

_MASK = np.array([[0, 1, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]])
_BY_KIND: dict[str, tuple[Result, Result]] = {
    "detections": (
        Detections([[1, 0, 3, 2], [0.25, 0.5, 4, 3]], [0.875, 0.0625], [1, 0], [_MASK, [[0, 0, 4, 0, 4, 3]]]),
        Detections([], [], []),
    ),
    "classes": (Classes([0.25, 0.75]), Classes([1, 0])),
    "segmentation": (SegmentationMap(_MASK), SegmentationMap(-_MASK)),
    "tensors": (Tensors({"logits": np.float16([[1.5, -np.inf]])}), Tensors({"count": np.int64(3)})),
}
KINDS = tuple(_BY_KIND)


def sample_results(kind: str) -> Results:
    return Results(
        by_image=dict(zip((12, "café"), _BY_KIND[kind], strict=True)),
        images={12: ImageInfo(4, 3, "photos/000012.png"), "café": ImageInfo(4, 3)},
        failures={"torn": "cannot read the image torn.png"},
        labels={0: "cat", 1: "café sign"},
        model="toy",
        runner="openvino",
        device="cpu",
        precision="fp16",
        timing=Timing(2.0, 0.5, [0.25, 0.125], 0.375),
    )
