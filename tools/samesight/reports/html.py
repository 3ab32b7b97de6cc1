"""The self-contained page. This module chooses what fits in it, and page.js draws that."""

from collections.abc import Iterator, Mapping
from importlib.resources import files
from itertools import islice
from string import Template
from typing import Any

from samesight.core.ids import ImageId
from samesight.core.summary import (
    accuracy_rows,
    accuracy_title,
    basis,
    cause_advice,
    cause_evidence,
    cause_flags,
    headline,
    layer_lines,
    loss_lines,
    part_lines,
    sensitivity,
)
from samesight.core.task import task_of
from samesight.core.verdict import Verdict
from samesight.inputs.images import ImageFile
from samesight.reports.cards import Cards, clipped
from samesight.reports.document import overview, to_json
from samesight.reports.plots import plots

# The page stays under 20 MB. Worst first, images are drawn while the first budget lasts, described in words
# while the second does, and listed with their counts while the third does.
_DRAWN_BYTES = 12_000_000
_DESCRIBED_BYTES = 2_500_000
_LISTED_BYTES = 3_500_000
_MOST_LINES = 200


def page(
    verdicts: Mapping[str, Verdict],
    photographs: Mapping[ImageId, ImageFile] | None = None,
    bench: Mapping[str, Any] | None = None,
) -> str:
    """One page, with a tab for each titled verdict. `bench` is a benchmark's JSON, for a table above them."""
    sections = [
        _section(title, verdict, photographs or {}, 1 / len(verdicts)) for title, verdict in verdicts.items()
    ]
    assets = {
        kind: files(__package__).joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    }
    data = _embedded({"reports": sections, "bench": bench})
    return Template(assets["html"]).substitute(css=assets["css"], js=assets["js"], data=data)


def _embedded(value: Any) -> str:
    """With no "<" left, no label can close the script element that holds it."""
    return to_json(value).replace("<", "\\u003c")


def _section(
    title: str, verdict: Verdict, photographs: Mapping[ImageId, ImageFile], share: float
) -> dict[str, Any]:
    cards = Cards(verdict, photographs)
    names: dict[int, str] = {}
    images = list(_fitting(cards, verdict.worst_first(), names, share))
    lines = {
        "reasons": verdict.reasons,
        "notes": dict.fromkeys(verdict.notes),
        "skipped": verdict.skipped.values(),
        "places": part_lines(verdict),
        "start": layer_lines(verdict.trail) if verdict.trail else (),
    }
    return overview(verdict) | {
        **{key: [clipped(line) for line in islice(texts, _MOST_LINES)] for key, texts in lines.items()},
        "causes": [
            {
                "id": each.id,
                "text": clipped(each.text),
                "evidence": cause_evidence(each),
                "advice": cause_advice(each),
                "flags": cause_flags(each),
            }
            for each in verdict.causes
        ],
        "thumbnails": not task_of(verdict.reference.kind).draws_on_photograph,
        "accuracy": verdict.accuracy
        and {
            "title": clipped(accuracy_title(verdict.accuracy)),
            "rows": accuracy_rows(verdict.accuracy),
            "notes": [clipped(note) for note in verdict.accuracy.notes],
        },
        "title": title,
        "plainly": [headline(verdict), *map(clipped, loss_lines(verdict.loss))],
        "basis": basis(verdict),
        "sensitivity": sensitivity(verdict),
        "classes": [[str(label), name] for label, name in names.items()],
        "plots": plots(verdict),
        "images": images,
        "unlisted": len(verdict.findings) - len(images),
    }


def _fitting(
    cards: Cards, keys: list[ImageId], names: dict[int, str], share: float
) -> Iterator[dict[str, Any]]:
    """Each image's card in as much detail as there is room for. `names` gains the classes that they mention."""
    drawn, described, listed = (share * size for size in (_DRAWN_BYTES, _DESCRIBED_BYTES, _LISTED_BYTES))
    for key in keys:
        card = cards.listing(key)
        new_names = {label: cards.name(label) for label in cards.classes(key) - names.keys()}
        listed -= len(_embedded([card, list(new_names.items())]))
        if listed < 0:
            return
        names |= new_names
        if drawn > 0:
            drawing = cards.drawing(key)
            drawn -= len(_embedded(drawing))
            if drawn > 0:
                yield card | drawing
                continue
        if described > 0:
            card["findings"] = cards.description(key)
            described -= len(_embedded(card["findings"]))
        yield card
