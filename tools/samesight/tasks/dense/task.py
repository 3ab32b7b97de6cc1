"""Dense maps as a task."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from samesight.core.findings import Finding, Weighing
from samesight.core.ids import ImageId
from samesight.core.pixels import grid_points, roughness
from samesight.core.results import ImageInfo
from samesight.core.task import Comparison, Histogram, Scene, Task
from samesight.tasks.dense.causes import DenseCauses
from samesight.tasks.dense.drawing import draw_dense
from samesight.tasks.dense.measuring import comparable
from samesight.tasks.dense.quantities import BY_NAME
from samesight.tasks.dense.result import DenseMap
from samesight.tasks.dense.storing import restored_map, stored_map
from samesight.tasks.dense.weighing import weigh_dense

_POINTS = 256
_UNRELATED, _LEAST_SIDE = 0.9, 16
# A matte must be this sure over a patch, and not in one pixel.
_SUREST = 0.999


class DenseTask(Task[DenseMap]):
    result = DenseMap
    histograms: Mapping[str, Histogram] = {
        "abs_rel": Histogram("Depth error", "mean, relative"),
        "iou_error": Histogram("Mask error", "1 \N{MINUS SIGN} IoU"),
        "mean_absolute": Histogram("Matte error", "mean absolute difference"),
        "rmse": Histogram("Pixel error", "root mean square, of the range"),
        "ssim_error": Histogram("Structural error", "1 \N{MINUS SIGN} SSIM"),
    }
    draws_on_photograph = True
    causes = DenseCauses()

    def weigh(self, pairs: Mapping[ImageId, tuple[DenseMap, DenseMap]], comparison: Comparison) -> Weighing:
        return weigh_dense(pairs, comparison)

    def implausible(self, result: DenseMap, image: ImageInfo | None) -> str:
        if min(result.size) < _LEAST_SIDE or not np.isfinite(result.values).all():
            return ""
        # An empty matte holds only the noise of its last bits.
        telling = BY_NAME[result.quantity].shows_something(result.values)
        return "a map whose neighbouring pixels are unrelated" * (
            telling and roughness(result.values) > _UNRELATED
        )

    def confidence(self, result: DenseMap) -> float | None:
        if result.quantity != "matte":
            return None
        points = np.nan_to_num(grid_points(result.values, _POINTS))
        return float(np.quantile(BY_NAME["matte"].in_own_units(points, points)[0], _SUREST).clip(0, 1))

    def distance(self, first: DenseMap, second: DenseMap) -> float:
        both = comparable(first, second)
        if isinstance(both, Finding):
            return 1.0
        ours, theirs = (grid_points(side, _POINTS) for side in (both.first, both.second))
        error = BY_NAME[first.quantity].error(np.abs(theirs - ours), ours, theirs)
        return error / (1 + error)

    def to_json(self, result: DenseMap) -> Any:
        return stored_map(result)

    def from_json(self, stored: Any) -> DenseMap:
        return restored_map(stored)

    def to_arrays(self, result: DenseMap) -> tuple[Mapping[str, Any], Any]:
        return {"values": result.values}, {"quantity": result.quantity, "window": result.window}

    def describe(self, result: DenseMap, labels: Mapping[int, str]) -> str:
        values, (width, height) = result.values, result.size
        words = f"{result.quantity} of {width}x{height}, from {values.min():.3g} to {values.max():.3g}"
        if result.quantity == "matte":
            words += f", covering {np.mean(BY_NAME['matte'].in_own_units(values, values)[0] > 0.5):.1%}"
        return words

    def draw(self, scene: Scene[DenseMap]) -> dict[str, Any]:
        return draw_dense(scene)
