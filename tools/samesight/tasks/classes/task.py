"""Classification as a task."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from samesight.base.arrays import Array
from samesight.core.findings import Weighing
from samesight.core.ids import ImageId
from samesight.core.task import Comparison, Histogram, Rating, Scene, Task, apart
from samesight.core.words import scored_classes
from samesight.tasks.classes.causes import ClassCauses
from samesight.tasks.classes.result import Classes, are_probabilities, as_given
from samesight.tasks.classes.weighing import weigh_classes


class ClassificationTask(Task[Classes]):
    result = Classes
    verb = "classified"
    histograms: Mapping[str, Histogram] = {
        "log_probability": Histogram("Log-probability error", "worst of the top classes")
    }
    causes = ClassCauses()

    def weigh(self, pairs: Mapping[ImageId, tuple[Classes, Classes]], comparison: Comparison) -> Weighing:
        return weigh_classes(pairs, comparison)

    def distance(self, first: Classes, second: Classes) -> float:
        return apart(*(np.sqrt(side.probabilities.clip(0)) for side in (first, second)))

    def to_arrays(self, result: Classes) -> tuple[Mapping[str, Array], Any]:
        return {"probabilities": result.probabilities}, {}

    def from_arrays(self, arrays: Mapping[str, Array], rest: Any) -> Classes:
        return as_given(arrays["probabilities"])

    def to_json(self, result: Classes) -> Any:
        return [float(f"{value:.9g}") for value in result.probabilities]

    def from_json(self, stored: Any) -> Classes:
        return as_given(stored)

    def describe(self, result: Classes, labels: Mapping[int, str]) -> str:
        return scored_classes(labels, result.top(3))

    def rate(self, scene: Scene[Classes]) -> list[Rating]:
        """The scores are those of the reference's best class. Another best class is worse than any change of them."""
        first, second = (scene.results[side].probabilities for side in ("reference", "candidate"))
        if len(first) != len(second) or not len(first) or not are_probabilities(second):
            return super().rate(scene)
        before, after = float(first.max()), float(second[first.argmax()])
        return [
            Rating(abs(after - before) + (finding.difference == "other_class"), before, after)
            for finding in scene.findings
        ]

    def draw(self, scene: Scene[Classes]) -> dict[str, Any]:
        """Each class that either side ranks high: its name, and its probability on both."""
        answers = scene.results.values()
        labels = dict.fromkeys(label for answer in answers for label, _ in answer.top())
        sides = [dict(enumerate(answer.probabilities.tolist())) for answer in answers]
        return {"top": [[scene.name(label), *(side.get(label) for side in sides)] for label in labels]}
