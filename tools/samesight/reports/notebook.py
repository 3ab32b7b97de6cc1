"""The report as a notebook's output."""

from collections.abc import Mapping
from html import escape
from typing import Any

from samesight.core.verdict import Verdict
from samesight.core.words import printable
from samesight.diagnosis.repair.outcome import Repair
from samesight.reports.html import page
from samesight.reports.trade import verdicts_and_trade

# It is stored in the notebook, once for each cell that shows it.
_BYTES = 2_000_000


def cell(found: Verdict | Repair) -> str:
    verdicts, trade = verdicts_and_trade(found)
    return framed(str(found), verdicts, trade=trade)


def framed(summary: str, verdicts: Mapping[str, Verdict], **above: Any) -> str:
    """The page, in a frame that cannot reach the notebook. The summary is for viewers that take frames out."""
    first, *rest = (escape(printable(line)) for line in summary.split("\n"))
    frame = (
        '<iframe title="samesight report" sandbox="allow-scripts" style="width: 100%; height: 760px; border: 0" '
        f'srcdoc="{escape(page(verdicts, room=_BYTES, **above))}"></iframe>'
    )
    lines = "\n".join(rest)
    return f"<details><summary>{first}</summary><pre>{lines}</pre></details>{frame}"
