"""What `repair` tried, as the points of a trade between loss and time."""

from typing import Any

from samesight.core.summary import percent
from samesight.core.verdict import Verdict
from samesight.core.words import count_of, duration
from samesight.diagnosis.repair.int8_outcome import Int8Repair, Point
from samesight.diagnosis.repair.outcome import Repair
from samesight.reports.answers import sentences

_HEAD = ["", "mix", "size", "time", "verdict"]


def verdicts_and_trade(found: Verdict | Repair) -> tuple[dict[str, Verdict], dict[str, Any] | None]:
    if isinstance(found, Verdict):
        return {"": found}, None
    points = _of_int8(found) if isinstance(found, Int8Repair) else _of_a_plan(found)
    # Its text starts with a headline and the notes on it.
    headline, *notes = sentences(str(found).partition("\n\n")[0].split("\n"))
    notes.append(f"The search saw {count_of(found.searched, 'image')}.")
    if found.attempts > 1:
        notes.append(f"Then {found.attempts} mixes were judged on the others, to choose one.")
    trade = {
        "headline": headline,
        "notes": notes,
        "points": points,
        "rows": [_HEAD, *map(_cells, points)],
        "budget": found.verdict.loss.budget if found.verdict is not None and found.verdict.loss else None,
    }
    return ({} if found.verdict is None else {"": found.verdict}), trade


def _point(
    name: str, mix: str, seconds: float | None, verdict: Verdict | None, **more: Any
) -> dict[str, Any]:
    loss = None if verdict is None else verdict.loss
    judged = {"verdict": None if verdict is None else verdict.status, "loss": loss and loss.estimate}
    return {"name": name, "mix": mix, "seconds": seconds, "size": None, "chosen": False} | judged | more


def _of_int8(found: Int8Repair) -> list[dict[str, Any]]:
    def mix(point: Point) -> str:
        ranges = "" if point.equalised else ", one range a tensor"
        kept = f"{len(point.in_float)} of {count_of(found.layers, 'layer')} computed in float{ranges}"
        return point.mend or point.integers or kept

    points = [
        _point(str(number), mix(x), x.seconds, x.verdict, size=x.size, chosen=x is found.chosen)
        for number, x in enumerate(found.points, 1)
    ]
    return [*points, _point("fp32", "the float model", found.fp32_s, None, size=found.float_size, loss=0)]


def _of_a_plan(found: Repair) -> list[dict[str, Any]]:
    points = [_point("all", f"every layer in {found.on.partition(':')[2]}", found.lowered_s, None)]
    if found.plan:
        kept = f"{count_of(len(found.plan.kept), 'layer')} in fp32"
        points.append(_point("mix", kept, found.mixed_s, found.verdict, chosen=True))
    return [*points, _point("fp32", "the float model", found.fp32_s, None, loss=0)]


def _cells(point: dict[str, Any]) -> list[str]:
    loss = "" if point["loss"] is None else f", loses {percent(point['loss'])}%"
    return [
        point["name"] + " (chosen)" * point["chosen"],
        *sentences([point["mix"]]),
        f"{point['size'] / 1e6:.3g} MB" if point["size"] else "",
        duration(point["seconds"]) if point["seconds"] else "",
        f"{point['verdict']}{loss}" if point["verdict"] else "",
    ]
