"""The JUnit report: a case for the verdict, and one for each image."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from xml.sax.saxutils import escape, quoteattr

from samesight.core.findings import Outcome, Status
from samesight.core.summary import summary
from samesight.core.verdict import Verdict
from samesight.core.words import printable

_MOST_LINES = 50


class _Case(NamedTuple):
    group: str
    name: str
    problem: str | None
    lines: list[str]


def junit(*verdicts: Verdict, speeds: Sequence[Mapping[str, Any]] = ()) -> Iterator[str]:
    """Its text, a case at a time, with a suite for each verdict and one for a benchmark's `speeds`."""
    timed = [
        _Case("samesight.speed", x["runner"], "failure" if x["slower"] else None, [x["text"]]) for x in speeds
    ]
    slower = Counter(case.problem for case in timed)
    counts = [Counter(case.problem for case in _cases(verdict)) for verdict in verdicts]
    yield f'<?xml version="1.0" encoding="utf-8"?>\n<testsuites {_totals(sum(counts, slower))}>\n'
    for verdict, counted in zip(verdicts, counts, strict=True):
        yield f"  <testsuite name={_quoted(f'samesight: {verdict.candidate.name}')} {_totals(counted)}>\n"
        if verdict.causes:
            listed = "".join(
                f'<property name="cause" value={_quoted(cause.id)} />' for cause in verdict.causes
            )
            yield f"    <properties>{listed}</properties>\n"
        yield from map(_element, _cases(verdict))
        yield "  </testsuite>\n"
    if timed:
        yield f'  <testsuite name="samesight: speed" {_totals(slower)}>\n'
        yield from map(_element, timed)
        yield "  </testsuite>\n"
    yield "</testsuites>\n"


def _cases(verdict: Verdict) -> Iterator[_Case]:
    problem = {Status.SAME: None, Status.DIFFERENT: "failure", Status.UNKNOWN: "error"}[verdict.status]
    yield _Case("samesight", "verdict", problem, summary(verdict).splitlines())
    for key in verdict.findings:
        listed = verdict.disagreements(key)
        listed.sort(key=lambda finding: finding.outcome is not Outcome.DIFFERS)
        # An outlier that the verdict excused must not fail the build.
        failed = verdict.status is Status.DIFFERENT and listed and listed[0].outcome is Outcome.DIFFERS
        lines = [f"{finding.outcome}: {finding.text}" for finding in listed[:_MOST_LINES]]
        yield _Case("samesight.images", str(key), "failure" if failed else None, lines)
    for key, message in verdict.skipped.items():
        yield _Case("samesight.images", str(key), "error", [message])


def _totals(problems: Counter[str | None]) -> str:
    return f'tests="{problems.total()}" failures="{problems["failure"]}" errors="{problems["error"]}"'


def _element(case: _Case) -> str:
    body = ""
    if case.lines:
        tag = case.problem or "system-out"
        message = f" message={_quoted(case.lines[0])}" if case.problem else ""
        text = escape("\n".join(map(printable, case.lines)))
        body = f"<{tag}{message}>{text}</{tag}>"
    return f'    <testcase classname="{case.group}" name={_quoted(case.name)}>{body}</testcase>\n'


def _quoted(text: str) -> str:
    return quoteattr(printable(text))
