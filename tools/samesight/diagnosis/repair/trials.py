"""Running mixes of one model on one runner: to judge them against fp32, and to time them."""

import logging
import math
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import compress, islice, product
from pathlib import Path
from time import perf_counter as clock

import numpy as np

from samesight.base.errors import SamesightError, explained
from samesight.base.files import digest
from samesight.core.ids import ImageId
from samesight.core.noise import Noise
from samesight.core.plan import Plan, Sensitivity
from samesight.core.results import Results
from samesight.core.scenes import scenes_of
from samesight.core.verdict import Verdict
from samesight.core.words import count_of
from samesight.inputs.images import find_images
from samesight.judge import judge
from samesight.models.types import Model
from samesight.runners.base import Target
from samesight.runners.choice import reference_target, runner_class
from samesight.sides.conversion import Conversion
from samesight.sides.pipeline import Pipeline, spread
from samesight.tasks.store import save_results

_log = logging.getLogger("samesight")
Paths = Mapping[ImageId, Path]
_TIMED_IMAGES, _TIMED_ROUNDS = 3, 3


def now() -> float:
    return clock()


class Trials:
    """The images that could be read are split in turn, since neighbours in a folder tend to be alike."""

    def __init__(
        self, model: Model, target: Target, paths: Paths, min_score: float, max_loss: float, boxes_only: bool
    ) -> None:
        self.model, self.target = model, target
        self._min_score, self._max_loss, self._boxes_only = min_score, max_loss, boxes_only
        self.weight_bits = runner_class(target.runner, model.graph).weight_bits()
        with Pipeline(model, reference_target(model.graph, target)) as pipeline:
            pipeline.build(paths.values())
            self.reference = pipeline.record(paths)
        self.decoder = pipeline.decoder
        self.failures = self.reference.failures
        # A copy of a searched image would not be an unseen one.
        distinct = {digest(path): (key, path) for key, path in paths.items() if key not in self.failures}
        usable = dict(distinct.values())
        self.copies = len(paths) - len(self.failures) - len(usable)
        # Nor would the next frame of a still scene.
        turns = np.unique(scenes_of(list(usable), self.reference.images), return_inverse=True)[1] % 2
        self.searched, self.unseen = (dict(compress(usable.items(), turns == turn)) for turn in (0, 1))
        if not self.unseen:
            raise SamesightError(
                "repair searches on half of the images and judges on the rest, and has only one, "
                "or near-copies of one. Name 20 or more."
            )
        named = list(find_images(model.settings.calibration).values()) if model.settings.calibration else []
        for_the_verdict = {content for content, (key, _) in distinct.items() if key in self.unseen}
        others = [path for path in named if digest(path) not in for_the_verdict]
        self._withheld = len(named) - len(others)
        self.calibration = others or list(self.searched.values())
        """None of them is an unseen image, whose values would then all lie within the ranges."""
        for half in (self.searched, self.unseen):
            own = self.judged(half, _only(self.reference, half))
            if not own.same:
                raise SamesightError(
                    f"half of these images cannot show whether a mixed precision is the same. {' '.join(own.reasons)} "
                    "Name more images, of things that the model knows."
                )

    @property
    def emulated(self) -> bool:
        """Whether the device computes half precision in fp32. int8 gains even without its own instructions."""
        kind = runner_class(self.target.runner, self.model.graph)
        return self.target.precision != "int8" and not kind.check(self.target.device, self.target.precision)

    def left_out(self) -> list[str]:
        notes = [f"Left out: {message}" for message in self.failures.values()]
        if self.copies:
            notes.append(f"Left out: {count_of(self.copies, 'image')} that others repeat.")
        if self._withheld:
            notes.append(
                f"Left out of --calibration: {count_of(self._withheld, 'image')} that the verdict is on."
            )
        return notes

    def sensitivity(self) -> list[Sensitivity]:
        _log.info("Measuring what %s does to each layer", self.target.precision)
        kind = runner_class(self.target.runner, self.model.graph)
        job = Conversion(self.model, self.target.precision, list(self.searched.values()), None, 1)
        with (
            kind(self.model.graph, self.target, self.model.settings.free_axes) as runner,
            explained(f"cannot measure the layers of {self.model.name}", "Try another runner with --on."),
        ):
            layers = runner.sensitivity([job.inputs_for(path) for path in spread(self.calibration)])
        if not any(layer.lowers for layer in layers):
            raise SamesightError(
                f"{self.model.name} has no convolution or matrix product that {self.target} could lower. Use fp32."
            )
        return layers

    def identity(self) -> tuple[object, ...]:
        """What a trial depends on. The reference's results stand for the model's weights and code."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "results.json")
            save_results(replace(_only(self.reference, self.searched), timing=None), path)
            results = digest(path)
        images = [digest(path) for path in self.searched.values()]
        port = self.model.settings, self.target, self.weight_bits
        return results, images, *port, self._min_score, self._max_loss, self._boxes_only

    def verdict(self, plan: Plan, paths: Paths, draft: bool = False) -> Verdict:
        return self.verdict_of(self.pipeline(plan, draft), paths)

    def verdict_of(self, pipeline: Pipeline, paths: Paths) -> Verdict:
        with pipeline:
            pipeline.build(paths.values())
            try:
                candidate = pipeline.record(paths)
            except SamesightError as error:
                # Values that overflowed can break the graph's own indexing, or the decoder.
                failed = self.judged(paths, Results(by_image={}, name=f"{self.model.name} on {self.target}"))
                return failed.decided(faults=[str(error)], skipped={})
        return self.judged(paths, candidate)

    def on_unseen(self, whole: Verdict) -> Verdict:
        """From a verdict on all the images, that on the ones which the search did not see."""
        return (
            self.judged(self.unseen, _only(whole.candidate, self.unseen))
            if whole.candidate.by_image
            else whole
        )

    def seconds(self, plans: Sequence[Plan | None]) -> list[float | None]:
        """For an image, from file to result, with each plan or with fp32 for None. None for one that fails.

        They take turns, and an image's quickest run counts, so that other work on the machine harms each alike.
        """
        paths = dict(islice(self.unseen.items(), _TIMED_IMAGES))
        quickest = [dict.fromkeys(paths, math.inf) for _ in plans]
        with ExitStack() as stack:
            pipelines = [stack.enter_context(self.pipeline(plan)) for plan in plans]
            for pipeline, path in product(pipelines, paths.values()):
                pipeline.build([path])
            for _, key, index in product(range(_TIMED_ROUNDS), paths, range(len(plans))):
                quickest[index][key] = min(quickest[index][key], _timed(pipelines[index], {key: paths[key]}))
        means = [sum(own.values()) / len(own) for own in quickest]
        return [mean if math.isfinite(mean) else None for mean in means]

    def pipeline(self, plan: Plan | None, draft: bool = False) -> Pipeline:
        pipeline = Pipeline(self.model, self.target if plan else replace(self.target, precision="fp32"), plan)
        pipeline.decoder, pipeline.runner.draft = self.decoder, draft
        return pipeline

    def judged(self, paths: Paths, candidate: Results) -> Verdict:
        return judge(
            _only(self.reference, paths),
            candidate,
            noise=Noise.stated(self.target.precision),
            max_loss=self._max_loss,
            min_score=self._min_score,
            boxes_only=self._boxes_only,
        )


def _only(results: Results, paths: Paths) -> Results:
    return replace(
        results,
        by_image={key: value for key, value in results.by_image.items() if key in paths},
        images={key: value for key, value in results.images.items() if key in paths},
        failures={key: value for key, value in results.failures.items() if key in paths},
    )


def _timed(pipeline: Pipeline, paths: Paths) -> float:
    started = clock()
    try:
        pipeline.record(paths)
    except SamesightError:
        return math.inf
    return clock() - started
