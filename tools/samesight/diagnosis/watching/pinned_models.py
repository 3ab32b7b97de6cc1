"""The part at fault in a program of any language, which runs with stand-ins for its model's file.

One stand-in has our input built in, which takes the program's input code out of play. Another has our outputs built in,
which leaves only its output code.
"""

import logging
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from samesight.base.errors import SamesightError, explained
from samesight.core.findings import Outcome
from samesight.core.fixes import CANDIDATE, REFERENCE
from samesight.core.ids import ImageId
from samesight.core.results import Result
from samesight.diagnosis.causes.collapse import NOTICEABLE
from samesight.diagnosis.causes.feeding import input_for
from samesight.diagnosis.causes.programs import ProgramCase
from samesight.diagnosis.causes.proof import judged
from samesight.diagnosis.causes.reruns import Reruns
from samesight.diagnosis.causes.search import guessing
from samesight.diagnosis.watching.made_images import at_input_size, written
from samesight.diagnosis.watching.model_files import answer_of, needs
from samesight.inputs.geometry import Placement
from samesight.sides.pipeline import Pipeline
from samesight.sides.programs.base import Program

_log = logging.getLogger("samesight")
_TRIED_ON, _LEAST_IMAGES = 4, 2
# Two sets of results are alike if no more of the program's gap is between them than the first, and not with the second.
_ALIKE, _UNLIKE = 0.3, 0.5
_GIVEN = "With a copy of its model that has our input tensor built in"
_ONLY = "With a copy of its model that only gives out the right outputs"
_RUNTIME = (
    f"{_ONLY}, the program is right. With one that has our input tensor built in, it is not. "
    "Its file is sound, so look at its runtime, with its precision and options."
)
_Results = Mapping[ImageId, Result]


def pinned_part(subject: ProgramCase, program: Program, file: Path, pipeline: Pipeline) -> dict[str, str]:
    """With its evidence. pipeline: runs the program's file, which is known to be sound with our code around it."""
    bare, pairs = subject.bare, subject.case.pairs
    # Many faults give nothing alike, so those come first in which the reference sees something.
    keys = sorted(
        (key for key in subject.verdict.worst_first() if key in pairs),
        key=lambda key: (not bare.gauge.content(pairs[key][REFERENCE]), -bare.distance([], [key])),
    )
    paths = {key: subject.reruns.paths[key] for key in keys[:_TRIED_ON]}
    with guessing(), explained("cannot pin the model"):
        if len(paths) < _LEAST_IMAGES or not needs(program, file, next(iter(paths.values()))):
            return {}
        _log.info("Running the program with copies of %s that ignore its input", file.name)
        theirs = {key: pairs[key][CANDIDATE] for key in paths}
        trial = _Trial(subject, program, file, Reruns(pipeline, paths), theirs)
        if (found := trial.part()) is not None or not (sized := at_input_size(pipeline.model.settings)):
            return found or {}
        # A program that resizes in its own way also maps its results back in that way, which spoils the right ones.
        with tempfile.TemporaryDirectory() as folder:
            made = written(paths, sized, Path(folder))
            again = {key: answer_of(program, path) for key, path in made.items()}
            plain = _Trial(subject, program, file, Reruns(pipeline, made), again)
            if plain.gap > _ALIKE * trial.gap:
                return plain.part() or plain.other_input("images of the input's size")
            return trial.other_input("the photographs, and it agrees on images of the input's size")
    return {}


class _Trial:
    def __init__(
        self, subject: ProgramCase, program: Program, file: Path, own: Reruns, theirs: _Results
    ) -> None:
        """own: the program's file, with our code around it."""
        self._case, self._program, self._file, self._own, self._theirs = (
            subject.case,
            program,
            file,
            own,
            theirs,
        )
        self._ours = {key: own.decoded(*own.outputs([], key), own.settings) for key in own.paths}
        self._pinned: _Results = {}

    @property
    def gap(self) -> float:
        return self._between(self._ours, self._theirs)

    def part(self) -> dict[str, str] | None:
        """None if other images may show it."""
        self._pinned = pinned = self._with(self._input_pinned)
        if self.gap <= NOTICEABLE:
            return {}
        if (left := self._between(self._ours, pinned)) <= _ALIKE * self.gap:
            evidence = f"{_GIVEN}, the program gives the reference's results."
            return {} if self._differs_in_shapes(pinned) else {"input": evidence}
        if self._between(self._theirs, pinned) > _ALIKE * self.gap and not self._has_no_geometry():
            return None
        given = self._with(self._outputs_pinned)
        if self._between(pinned, given) <= _ALIKE * left:
            return {"output": f"{_ONLY}, the program's results are still wrong."}
        if self._between(self._ours, given) <= _ALIKE * left:
            return {"network": _RUNTIME}
        return {}

    def other_input(self, where: str) -> dict[str, str]:
        """After `part`, which found the pinned results neither right nor unchanged."""
        if not self._pinned or self._between(self._theirs, self._pinned) < _UNLIKE * self.gap:
            return {}
        return {"input": f"{_GIVEN}, the program gives other results on {where}."}

    def _differs_in_shapes(self, results: _Results) -> bool:
        """From ours, in masks or keypoints, which the gap of boxes and scores does not show."""
        verdict = judged(self._case, {key: (self._ours[key], results[key]) for key in results})
        return any(
            finding.outcome is Outcome.DIFFERS and finding.difference in ("other_keypoints", "other_mask")
            for findings in verdict.findings.values()
            for finding in findings
        )

    def _has_no_geometry(self) -> bool:
        """Whether the results are the same wherever the image lies in the input, as classes are."""
        own, moved = self._own, {}
        for key in own.paths:
            outputs, placement = own.outputs([], key)
            elsewhere = Placement(
                placement.image, placement.input, placement.input, (placement.input[0] // 2, 0)
            )
            moved[key] = own.decoded(outputs, elsewhere, own.settings)
        return not self._between(self._ours, moved)

    def _input_pinned(self, key: ImageId) -> bytes | None:
        model = self._own.model
        batch = input_for(self._own.photograph(key), model.settings, [], model.integer_pixels)[0]
        return model.graph.with_input(model.graph.feed(batch)[0])

    def _outputs_pinned(self, key: ImageId) -> bytes | None:
        return self._own.model.graph.with_outputs(self._own.outputs([], key)[0])

    def _with(self, stand_in: Callable[[ImageId], bytes | None]) -> _Results:
        results = {}
        for key, path in self._own.paths.items():
            if (contents := stand_in(key)) is None:
                raise SamesightError("its format has no stand-in")
            with self._program.substituted(self._file, contents):
                results[key] = answer_of(self._program, path)
        return results

    def _between(self, first: _Results, second: _Results) -> float:
        # A program that finds little does not show where it cuts its scores off, until it is fed rightly.
        seen = [(self._ours[key], own) for each in (self._theirs, self._pinned) for key, own in each.items()]
        gauge = self._case.causes.gauge(self._case.with_pairs(dict(enumerate(seen))))
        return float(np.mean([gauge.gap((first[key], second[key])) for key in first]))
