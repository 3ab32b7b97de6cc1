"""A port that sees other pixels than the reference: its export has fixed the size, or its images are not resized."""

from dataclasses import replace

from samesight.core.findings import Cause, Status
from samesight.core.fixes import TIGHT, Case, agreement, is_fixed
from samesight.core.verdict import Verdict
from samesight.diagnosis.causes.proof import judged
from samesight.diagnosis.causes.reruns import Reruns
from samesight.diagnosis.causes.trials import Trial
from samesight.diagnosis.causes.undoing import Undoing
from samesight.inputs.settings import Settings, spelled

_GEOMETRY = ("size", "resize", "max_size", "rounding", "multiple", "crop_fraction")
_SCREENED = 2
_MOST_LEFT = 0.7


def may_be_of_size(verdict: Verdict, port: Settings, reference: Settings) -> bool:
    """Whether the sides differ, and get their images at other sizes."""
    first, second = ((each.size, each.varies, each.resize == "none") for each in (port, reference))
    return verdict.status is Status.DIFFERENT and first != second


def with_size_undone(
    verdict: Verdict, port: Reruns, reference: Settings, original: Reruns | None, boxes_only: bool
) -> Verdict:
    own, case = port.model.settings, Case(verdict, boxes_only)
    worst = verdict.worst_first()[:_SCREENED]
    if not worst or not may_be_of_size(verdict, own, reference):
        return verdict
    restoring, imitating = _towards(own, reference), _towards(reference, own)
    if own.resize == "none":
        text = f"The port's images are not resized, and the reference's are, to {_described(reference)}."
        flags = [word for key, x in _spelled(restoring).items() for word in ("--against-set", f"{key}={x}")]
        cause = _shown(case, Undoing(case, port, True), restoring, text, flags)
    elif original and not own.varies and port.results([restoring], worst) is None:
        text = (
            f"{port.model.name} takes {own.size} only, so it sees other pixels than the reference does at "
            f"{_described(reference)}. The reference agrees when it gets the same. Export it with a dynamic size."
        )
        flags = [f"--{key.replace('_', '-')}={x}" for key, x in _spelled(imitating).items()]
        cause = _shown(case, Undoing(case, original, False), imitating, text, flags)
    else:
        return verdict
    return replace(verdict, causes=(cause,), clues=()) if cause else verdict


def _towards(own: Settings, other: Settings) -> Trial:
    return Trial(
        "input_size", {key: x for key in _GEOMETRY if (x := getattr(other, key)) != getattr(own, key)}
    )


def _spelled(trial: Trial) -> dict[str, str]:
    return {key: spelled(value) for key, value in trial.changes.items() if value is not None}


def _described(settings: Settings) -> str:
    if settings.size is None or settings.resize == "none":
        return "each image's own size"
    return f"a short side of {settings.size.width}" if settings.resize == "short-side" else str(settings.size)


def _shown(case: Case, undoing: Undoing, trial: Trial, text: str, flags: list[str]) -> Cause | None:
    for keys in (case.verdict.worst_first()[:_SCREENED], list(case.pairs)):
        after, before = (undoing.distance(trials, keys) for trials in ([trial], []))
        if not after < _MOST_LEFT * before:
            return None
    rest = judged(case, undoing.pairs([trial], keys) or {})
    if not is_fixed(rest) and after >= TIGHT * before:
        return None
    shares = agreement(case.verdict), agreement(rest)
    return Cause(
        trial.id,
        text,
        *shares,
        is_fixed(rest),
        tuple(flags),
        _spelled(trial),
        undone=rest,
        inputs=undoing.inputs([trial]),
    )
