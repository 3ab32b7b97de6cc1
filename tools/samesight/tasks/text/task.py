"""Text recognition as a task."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

import numpy as np

from samesight.base.arrays import Array
from samesight.core.findings import Weighing
from samesight.core.ids import ImageId
from samesight.core.results import ImageInfo
from samesight.core.task import Comparison, Histogram, Rating, Scene, Task
from samesight.tasks.text.alignment import align, comparable
from samesight.tasks.text.causes import TextCauses
from samesight.tasks.text.result import Text
from samesight.tasks.text.weighing import quoted, weigh_text

_NUMBERS = ("scores", "gaps", "classes")
_JUNK_SCORE, _FEWEST_FOR_JUNK = 0.2, 4


class TextTask(Task[Text]):
    result = Text
    verb = "read"
    histograms: Mapping[str, Histogram] = {
        "character_error_rate": Histogram("Character error rate", "against the reference's line"),
        "log_odds": Histogram("Change of a character's log-odds", "worst in the line"),
    }
    causes = TextCauses()

    def weigh(self, pairs: Mapping[ImageId, tuple[Text, Text]], comparison: Comparison) -> Weighing:
        return weigh_text(pairs, comparison)

    def implausible(self, result: Text, image: ImageInfo | None) -> str:
        if (
            len(result) >= _FEWEST_FOR_JUNK
            and result.scores is not None
            and result.scores.max() < _JUNK_SCORE
        ):
            return "lines in which no character is likely"
        return ""

    def confidence(self, result: Text) -> float | None:
        if result.scores is None:
            return None
        return float(result.scores.mean()) if len(result) and result.is_finite else 0.0

    def distance(self, first: Text, second: Text) -> float:
        """A character that stays counts by the change of its score, which shows a fault before the text does."""
        first, second = comparable(first, second)
        steps = align(first.characters, second.characters)
        apart = np.array([step.changed for step in steps], np.float64)
        if first.scores is not None and second.scores is not None:
            kept = np.array([step[:2] for step in steps if not step.changed], np.intp).reshape(-1, 2)
            doubts = np.sqrt((1 - np.array([first.scores[kept[:, 0]], second.scores[kept[:, 1]]])).clip(0))
            apart[apart == 0] = np.nan_to_num(np.abs(doubts[1] - doubts[0]), nan=1)
        return float(apart.mean()) if steps else float(first.is_finite != second.is_finite)

    def to_arrays(self, result: Text) -> tuple[Mapping[str, Array], Any]:
        arrays = {name: values for name in _NUMBERS if (values := getattr(result, name)) is not None}
        return arrays, {"text": list(result.characters) if len(result.text) != len(result) else result.text}

    def to_json(self, result: Text) -> Any:
        arrays, rest = self.to_arrays(result)
        return rest | {
            name: values.tolist() if name == "classes" else [float(f"{value:.7g}") for value in values]
            for name, values in arrays.items()
        }

    def from_json(self, stored: Any) -> Text:
        return Text(stored["text"], *map(stored.get, _NUMBERS))

    def describe(self, result: Text, labels: Mapping[int, str]) -> str:
        if not result.is_finite:
            return "not finite"
        return quoted(result) + (f" {score:.2f}" if (score := self.confidence(result)) else "")

    def rate(self, scene: Scene[Text]) -> list[Rating]:
        return self.rate_by_confidence(scene)

    def draw(self, scene: Scene[Text]) -> dict[str, Any]:
        """Both lines, in runs of characters that changed and that did not."""
        first, second = comparable(scene.results["reference"], scene.results["candidate"])
        steps = align(first.characters, second.characters)
        sides = {
            "reference": [(first.characters[s.reference], s.changed) for s in steps if s.in_reference],
            "candidate": [(second.characters[s.candidate], s.changed) for s in steps if s.in_candidate],
        }
        return {"text": {side: _in_runs(marked) for side, marked in sides.items()}}


def _in_runs(marked: list[tuple[str, bool]]) -> list[list[Any]]:
    runs = groupby(marked, key=lambda each: each[1])
    return [["".join(character for character, _ in run), changed] for changed, run in runs]
