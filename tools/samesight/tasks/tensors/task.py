"""Raw outputs as a task."""

from collections.abc import Mapping
from typing import Any

from samesight.base.arrays import Array
from samesight.core.findings import Weighing
from samesight.core.ids import ImageId
from samesight.core.task import Comparison, Histogram, Scene, Task, decoded, encoded
from samesight.tasks.tensors.causes import TensorCauses
from samesight.tasks.tensors.drawing import draw_tensors
from samesight.tasks.tensors.result import Tensors
from samesight.tasks.tensors.weighing import weigh_tensors


class TensorTask(Task[Tensors]):
    result = Tensors
    unit = "tensor"
    histograms: Mapping[str, Histogram] = {"relative": Histogram("Tensor error", "relative to its size")}
    causes = TensorCauses()

    def weigh(self, pairs: Mapping[ImageId, tuple[Tensors, Tensors]], comparison: Comparison) -> Weighing:
        return weigh_tensors(pairs, comparison)

    def to_arrays(self, result: Tensors) -> tuple[Mapping[str, Array], Any]:
        return result.arrays, None

    def from_arrays(self, arrays: Mapping[str, Array], rest: Any) -> Tensors:
        return Tensors(arrays)

    def to_json(self, result: Tensors) -> Any:
        return encoded(result.arrays)

    def from_json(self, stored: Any) -> Tensors:
        return Tensors(decoded(stored))

    def draw(self, scene: Scene[Tensors]) -> dict[str, Any]:
        return draw_tensors(scene)
