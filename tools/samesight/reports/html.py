"""The self-contained page. This module chooses what fits in it, and the scripts in page/ draw that."""

import base64
import hashlib
from collections.abc import Mapping
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from samesight.core.ids import ImageId
from samesight.core.pictures import Inputs
from samesight.core.verdict import Verdict
from samesight.inputs.images import ImageFile
from samesight.reports.answers import answers, clipped
from samesight.reports.cards import Cards
from samesight.reports.document import side_of, to_json
from samesight.reports.listing import MOST_ROWS, Listing
from samesight.reports.markdown import markdown
from samesight.reports.plots import plots

# With the scripts, the page stays under 20 MB. Words come first, and pictures get the rest, up to their own limit.
_BYTES, _DRAWN_BYTES, _LISTED_SHARE = 19_000_000, 12_000_000, 0.5
# Each may use the names of all the others, and the last one starts the page.
_SCRIPTS = "dom address answers tables charts plots shapes pictures listing zoom viewer main"
_STYLES = "base answers plots pictures viewer"


def page(
    verdicts: Mapping[str, Verdict],
    photographs: Mapping[ImageId, ImageFile] | None = None,
    bench: Mapping[str, Any] | None = None,
    trade: Mapping[str, Any] | None = None,
    room: int = _BYTES,
) -> str:
    """One page, with a tab for each titled verdict. A benchmark's JSON or a repair's trade goes above them."""
    sections = [
        _section(title, verdict, photographs or {}, room / len(verdicts))
        for title, verdict in verdicts.items()
    ]
    script = _asset(_SCRIPTS, "js")
    return Template(_asset("page", "html")).substitute(
        css=_asset(_STYLES, "css"),
        js=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=_embedded({"reports": sections, "bench": bench, "trade": trade}),
        summary=escape(markdown(verdicts, bench=bench, trade=trade)),
    )


def _asset(names: str, suffix: str) -> str:
    folder = files(__package__) / "page"
    return "\n".join((folder / f"{name}.{suffix}").read_text("utf-8") for name in names.split())


def _embedded(value: Any) -> str:
    """With no "<" left, no label can close the script element that holds it."""
    return to_json(value).replace("<", "\\u003c")


def _section(
    title: str, verdict: Verdict, photographs: Mapping[ImageId, ImageFile], room: float
) -> dict[str, Any]:
    cards, listing = Cards(verdict, photographs), Listing(verdict)
    rows = listing.rows(int(MOST_ROWS * room / _BYTES))
    listed, keys = listing.packed(rows, _LISTED_SHARE * room)
    section = answers(verdict) | listed
    section |= {
        "title": clipped(title),
        "unit": verdict.unit,
        "counts": verdict.counts,
        "min_score": verdict.min_score,
        "timings": {name: _timing(verdict, name) for name in ("reference", "candidate")},
        "imitated": bool(cards.undoing and cards.undoing.imitates),
        "inputs": _inputs(verdict),
        "plots": plots(verdict),
    }
    left = min(room - len(_embedded(section)), _DRAWN_BYTES * room / _BYTES)
    drawings = []
    for key in keys:
        drawing = cards.drawing(key)
        if (left := left - len(_embedded(drawing))) < 0:
            break
        drawings.append(drawing)
    return section | {"drawings": drawings}


def _timing(verdict: Verdict, name: str) -> dict[str, Any]:
    side = side_of(getattr(verdict, name))
    return {"device": clipped(side["device"] or ""), "timing": side["timing"]}


def _inputs(verdict: Verdict) -> list[dict[str, Any]]:
    found: Mapping[ImageId, Inputs] = next((x.inputs for x in verdict.causes if x.inputs), verdict.inputs)
    return [
        own._asdict()
        | {"id": clipped(str(key)), "fed": own.fed._asdict(), "expected": own.expected._asdict()}
        for key, own in found.items()
    ]
