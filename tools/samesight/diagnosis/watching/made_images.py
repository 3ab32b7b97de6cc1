"""Images on which a step of preprocessing has nothing to do. A program that agrees on those has its fault there."""

import logging
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from samesight.base.errors import SamesightError
from samesight.core.fixes import REFERENCE, Case
from samesight.core.ids import ImageId
from samesight.core.task import task_of
from samesight.core.verdict import Verdict
from samesight.diagnosis.causes.feeding import Photograph, fed
from samesight.diagnosis.causes.imitation import EXACT, Imitation
from samesight.diagnosis.causes.programs import ProgramCase, with_imitation
from samesight.diagnosis.causes.proof import judged
from samesight.diagnosis.causes.reruns import Reruns
from samesight.diagnosis.causes.search import guessing
from samesight.diagnosis.causes.trials import Trial, in_pixels, usual
from samesight.diagnosis.probing import Weigh
from samesight.diagnosis.watching.traces import best_scores, unmoved
from samesight.inputs.geometry import place
from samesight.inputs.settings import FILTERS, Settings
from samesight.sides.side import Side, results_on

_log = logging.getLogger("samesight")
MADE = 6
Make = Callable[[Photograph], Image.Image]
# The sides agree on made images if no more of the gap is left than this, and so many of them still show something.
_LEFT, _LEAST_SHOWING = 0.25, 3
# A fault of the input moves the best scores by at least this part of its gap.
_IN_SCORES = 0.1
_BEYOND_FILTERS = 2
GOES_AWAY = "The difference goes away on plainer images, and a quantiser's noise would not."
_WRITTEN = (".jpg", ".jpeg", ".png", ".bmp", ".ppm", ".webp", ".tif", ".tiff")


def in_gray(image: Image.Image) -> Image.Image:
    return image.convert("L").convert("RGB")


def in_a_square(image: Image.Image) -> Image.Image:
    return ImageOps.fit(image, (min(image.size),) * 2, Image.Resampling.NEAREST)


def at_input_size(own: Settings) -> Make | None:
    """With the margin that a centre crop takes off. None where even such an image would be resized."""
    if own.size is None or own.varies or own.preprocess:
        return None
    size = place(own.size, own).resized
    # Libraries share an odd margin out in different ways.
    if any((long - short) % 2 for long, short in zip(size, own.size, strict=True)):
        return None
    pixels = replace(in_pixels(own), channels="rgb", size=size, crop_fraction=1)
    return lambda photograph: Image.fromarray(
        np.moveaxis(fed(photograph, pixels, [])[0], 0, 2).astype(np.uint8)
    )


def written(photographs: Mapping[ImageId, Path], make: Make, folder: Path) -> dict[ImageId, Path]:
    paths = {}
    for index, (key, path) in enumerate(photographs.items()):
        name = path.name if path.suffix.lower() in _WRITTEN else f"{path.stem}.png"
        paths[key] = folder / str(index) / name
        paths[key].parent.mkdir()
        make(Photograph(path)).save(paths[key], quality=100, subsampling=0)
    return paths


class MadeImages:
    def __init__(
        self,
        case: Case,
        paths: Mapping[ImageId, Path],
        sides: Sequence[Side],
        weigh: Weigh,
        against_all: bool = False,
    ) -> None:
        """paths: of the photographs that they are made from.

        against_all: whether to measure against every photograph's gap. The worst do better at a second draw of noise.
        """
        self._case, self._paths, self._sides, self._weigh = case, paths, sides, weigh
        self._gauge = case.causes.gauge(case)
        self.gap = float(
            np.mean([self._gauge.gap(case.pairs[key]) for key in (case.pairs if against_all else paths)])
        )

    @contextmanager
    def run(self, make: Make) -> Iterator[tuple[Case, dict[ImageId, Path]]]:
        """Both sides' results on them, and their files, which have the photographs' names."""
        with tempfile.TemporaryDirectory() as folder:
            paths = written(self._paths, make, Path(folder))
            verdict = self._weigh(*(results_on(side, paths) for side in self._sides))
            made = replace(self._case, verdict=verdict, whole=None)
            if len(made.pairs) < _LEAST_SHOWING:
                raise SamesightError("too few of the synthetic images have results")
            yield made, paths

    def agree(self, made: Case) -> bool:
        pairs = [pair for pair in made.pairs.values() if max(map(self._gauge.content, pair))]
        showing = sum(self._gauge.content(pair[REFERENCE]) > 0 for pair in pairs)
        return showing >= _LEAST_SHOWING and float(np.mean([*map(self._gauge.gap, pairs)])) < _LEFT * self.gap


def _of_telling_images(
    subject: ProgramCase, program: Side, weigh: Weigh, count: int, against_all: bool = False
) -> MadeImages:
    paths = {key: subject.reruns.paths[key] for key in subject.bare.telling[:count]}
    return MadeImages(subject.case, paths, [subject.reruns.pipeline, program], weigh, against_all)


def differs_without_resizing(subject: ProgramCase, program: Side, weigh: Weigh) -> bool:
    """Whether more than half precision's rounding is left on images that no library's filter touches."""
    if not (sized := at_input_size(subject.reruns.model.settings)):
        return False
    made = _of_telling_images(subject, program, weigh, 2 * MADE)
    with made.run(sized) as (plain, _):
        return not made.agree(plain) and bool(judged(plain, plain.pairs).faults)


def goes_away(subject: ProgramCase, program: Side, weigh: Weigh) -> bool:
    """Whether the difference is gone from plainer images, and is more than a choice of filter makes."""
    made = _of_telling_images(subject, program, weigh, 2 * MADE, against_all=True)
    if _in_colours(made):
        return True
    if not (sized := at_input_size(subject.reruns.model.settings)):
        return False
    with made.run(sized) as (plain, _):
        return made.agree(plain) and differs_beyond_filters(subject)


def differs_beyond_filters(subject: ProgramCase) -> bool:
    """Whether it is much further from the reference, with any filter, than two libraries' bilinear ones are apart."""
    bare, own = subject.bare, subject.reruns.model.settings
    keys = bare.telling[: 2 * MADE]
    trials = {name: [Trial("resize_filter", {"filter": name})] * (name != own.filter) for name in FILTERS}
    both = [bare.pairs(trials[name], keys) for name in ("bilinear", "opencv-linear")]
    if own.preprocess or not (both[0] and both[1]) or len(keys) < MADE:
        return False
    usual_gap = np.mean([bare.gauge.gap((both[0][key][REFERENCE], both[1][key][REFERENCE])) for key in keys])
    nearest = min(trials.values(), key=lambda each: bare.distance(each, bare.screened[:1]))
    return min(bare.distance(each, keys) for each in ([], nearest)) > _BEYOND_FILTERS * float(usual_gap)


def with_made_images(
    found: Verdict, subject: ProgramCase, program: Side, weigh: Weigh, is_network_sound: bool
) -> Verdict:
    """found: the verdict after a search that gave no cause."""
    case, reruns = subject.case, subject.reruns
    with guessing():
        made = _of_telling_images(subject, program, weigh, MADE)
        _log.info("Running both sides on synthetic images, to tell the steps apart")
        if parts := _in_colours(made):
            return replace(found, parts=parts)
        if not (sized := at_input_size(reruns.model.settings)):
            return found
        with made.run(sized) as (plain, paths):
            if made.agree(plain):
                return _in_geometry(found, case, plain, made.gap, "images that already have the input's size")
            again = Reruns(reruns.pipeline, paths)
            if is_network_sound and (evidence := unmoved(plain, plain.pairs, again)):
                return replace(found, parts={"output": f"On images of the input's size: {evidence}"})
            # With no resizing in the way, a fault of the colours or the scaling shows by itself.
            apart = Imitation(plain, again)
            start = apart.search(list(usual(reruns.model, has_exif=False)), []) if apart.screened else []
            if not start or apart.unexplained(start) > 2 * EXACT or not apart.is_specific(start):
                return found
        restarted = with_imitation(subject, start=start)
        if any(cause.complete and cause.part == "input" for cause in restarted.causes):
            return restarted
        texts = " ".join(apart.cause(trial, start, 0, 1).text for trial in start)
        evidence = f"That shows on images of the input's size: {texts} Something else differs on other sizes."
        return replace(found, parts={"input": evidence})
    return found


def with_plainer_forms(found: Verdict, case: Case, made: MadeImages, are_other_tensors: bool) -> Verdict:
    """For sides whose settings are not known. are_other_tensors: whether their inputs were seen to differ in size."""
    _log.info("Running both sides on synthetic images, to tell the steps apart")
    if parts := _in_colours(made):
        return replace(found, parts=parts)
    with made.run(lambda photograph: in_a_square(photograph.upright)) as (plain, _):
        if made.agree(plain):
            return _in_geometry(found, case, plain, made.gap, "square images", are_other_tensors)
    return found


def _in_colours(made: MadeImages) -> dict[str, str]:
    with made.run(lambda photograph: in_gray(photograph.upright)) as (gray, _):
        evidence = "It agrees on gray images, so look at how it handles colours."
        return {"input": evidence} if made.agree(gray) else {}


def _in_geometry(
    found: Verdict, case: Case, plain: Case, gap: float, images: str, are_other_tensors: bool = False
) -> Verdict:
    agrees = f"It agrees on {images}"
    # Such results as classes are not mapped back. Plain tensors, which have no loss, may be.
    has_no_places = found.loss is not None and not task_of(found.reference.kind).draws_on_photograph
    moved, noise = (np.mean(np.ptp(best_scores(each), axis=1)) for each in (case, plain))
    if are_other_tensors or has_no_places or moved > max(_IN_SCORES * gap, 3 * np.nan_to_num(noise)):
        return replace(found, parts={"input": f"{agrees}, so look at how it resizes, crops and pads."})
    clue = f"{agrees}, so look at how it resizes and pads, and how it maps its results back."
    return replace(found, clues=(*found.clues, clue))
