"""The summary in GitHub's Markdown, for a pull request or a job's page."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from samesight.core.findings import Outcome, Status
from samesight.core.verdict import Verdict
from samesight.core.words import duration, printable
from samesight.reports.answers import answers, clipped
from samesight.reports.listing import Listing

_SIGNS = {Status.SAME: "\N{WHITE HEAVY CHECK MARK}", Status.DIFFERENT: "\N{CROSS MARK}"}
_UNKNOWN = "\N{BLACK QUESTION MARK ORNAMENT}"
_MOST_LINES, _MOST_DIFFERENCES, _SEARCHED_ROWS = 10, 5, 2000
# GitHub refuses a comment of more than 65,536 characters.
_LONGEST = 60_000
_CUT = "*The rest is in the HTML and JSON reports.*"
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]")
_NUMBERED = re.compile(r"^(\d+)([.)])(?=\s|$)")
# GitHub makes mentions, links and emoji of text whose escapes it has taken out, so a word joiner goes into those.
_LINKED = re.compile(
    r"(?<=[@#])(?=\w)|(?<=:)(?=//|(?:[\w+-]|\\_)+:)|(?<=www)(?=\.)|(?<=GH)(?=-\d)", re.IGNORECASE
)


def plain(text: str) -> str:
    """Markdown that shows just this text, on one line."""
    escaped = _NUMBERED.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", printable(text).strip()))
    return _LINKED.sub("&#8288;", escaped)


def markdown(
    verdicts: Mapping[str, Verdict],
    bench: Mapping[str, Any] | None = None,
    trade: Mapping[str, Any] | None = None,
) -> str:
    """Of each titled verdict, under a benchmark's table or a repair's trade."""
    blocks = [*(_bench(bench) if bench else ()), *(_trade(trade) if trade else ())]
    blocks += [block for title, verdict in verdicts.items() for block in _verdict(title, verdict)]
    text = ""
    for block in blocks:
        if len(text) + len(block) > _LONGEST:
            return f"{text}{_CUT}\n"
        text += f"{block}\n\n"
    return text[:-1]


def _verdict(title: str, verdict: Verdict) -> Iterator[str]:
    said = answers(verdict)
    yield f"## {_SIGNS.get(verdict.status, _UNKNOWN)} {said['decision']}" + f" ({plain(title)})" * bool(title)
    yield said["headline"]
    lost = " ".join(said["loss"]["lines"]) if said["loss"] else "Not measured: these results give no metric."
    facts = {
        "How much is lost": lost,
        "Which part is at fault": " ".join([f"{said['where']}.", *said["places"]]),
        "Compared": said["basis"],
        "Reference": said["sides"]["reference"],
        "Candidate": said["sides"]["candidate"] + (f", {x:.1f}x as fast" if (x := said["speedup"]) else ""),
    }
    yield "\n".join(f"- **{name}:** {plain(text)}" for name, text in facts.items())
    yield "### What to change"
    for cause in said["causes"]:
        yield f"**{plain(cause['text'])}** {_with_code(cause['remedy'].split('`'))}".strip()
        for words, code, language in cause["fixes"]:
            fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
            yield f"{words}:\n\n{fence}{language}\n{code}\n{fence}"
        page = f", in samesight's {cause['page']}" if cause["page"] else ""
        yield plain(f"{cause['evidence']} The cause is {cause['id']}{page}.")
    yield from map(_ours, said["next"][:_MOST_LINES])
    if said["caveats"]:
        yield _bullets(said["caveats"])
    worst = [
        row for row in Listing(verdict).rows(_SEARCHED_ROWS) if row.finding.outcome is not Outcome.AGREES
    ]
    if worst:
        cells = [
            [clipped(str(x.key)), x.finding.outcome, clipped(x.finding.text)]
            for x in worst[:_MOST_DIFFERENCES]
        ]
        yield "### The worst differences\n\n" + _table([["image", "outcome", "difference"], *cells])
    if accuracy := said["accuracy"]:
        yield f"{plain(accuracy['title'])}:\n\n{_table(accuracy['rows'])}"
    groups = said["evidence"], accuracy["notes"] if accuracy else [], said["notes"]
    if evidence := "\n".join(map(_bullets, filter(None, groups))):
        yield f"<details><summary>Evidence and notes</summary>\n\n{evidence}\n\n</details>"


def _ours(text: str) -> str:
    """Advice, in which our own commands are code."""
    return _with_code(re.split(r"`(samesight \w+|check|--save FOLDER)`", text))


def _with_code(parts: Sequence[str]) -> str:
    """Every second part is code."""
    text = " ".join(f"`{part}`" if index % 2 else plain(part) for index, part in enumerate(parts))
    return re.sub(r"` (?=[,.:;])", "`", text).strip()


def _bullets(lines: Sequence[str]) -> str:
    shown = [*map(plain, lines[:_MOST_LINES]), *[_CUT] * (len(lines) > _MOST_LINES)]
    return "\n".join(f"- {line}" for line in shown)


def _table(rows: Iterable[Sequence[str]]) -> str:
    head, *body = ([plain(cell) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body))


def _bench(bench: Mapping[str, Any]) -> Iterator[str]:
    rows = [
        [
            f"{row['runner']}, {row['device']}",
            row["verdict"] or "reference",
            f"{row['images_per_s']:.2f}",
            f"{row['images_per_s'] / bench['rows'][0]['images_per_s']:.2f}x",
            *(duration(row[key]) for key in ("median_s", "p99_s", "compile_s")),
        ]
        for row in bench["rows"]
    ]
    yield f"## {plain(clipped(bench['model']))}"
    yield _table([["runner", "verdict", "images/s", "speed-up", "median", "p99", "compile"], *rows])
    yield from map(plain, [*(speed["text"] for speed in bench.get("speeds", ())), *bench.get("notes", ())])


def _trade(trade: Mapping[str, Any]) -> Iterator[str]:
    yield f"## Repair\n\n{plain(' '.join([trade['headline'], *trade['notes']]))}"
    yield _table(trade["rows"])
