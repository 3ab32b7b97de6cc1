"""The JUnit report: a case for the verdict, and one for each image."""

from xml.etree import ElementTree

from samesight.reports.terminal import printable, summary
from samesight.verdict.types import Outcome, Status, Verdict

_MOST_LINES = 50


def junit(*verdicts: Verdict) -> str:
    """A suite for each verdict."""
    root = ElementTree.Element("testsuites")
    for verdict in verdicts:
        _suite(root, verdict)
    for element in (root, *root):
        for name, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
            element.set(name, str(len(list(element.iter(tag)))))
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"


def _suite(root: ElementTree.Element, verdict: Verdict) -> None:
    suite = ElementTree.SubElement(root, "testsuite", name=printable(f"samesight: {verdict.candidate.name}"))
    problem = {Status.SAME: None, Status.DIFFERENT: "failure", Status.UNKNOWN: "error"}[verdict.status]
    if verdict.causes:
        properties = ElementTree.SubElement(suite, "properties")
        for cause in verdict.causes:
            ElementTree.SubElement(properties, "property", name="cause", value=cause.id)
    _case(suite, "samesight", "verdict", problem, summary(verdict).splitlines())
    for key, findings in verdict.findings.items():
        listed = [finding for finding in findings if finding.outcome is not Outcome.AGREES]
        listed.sort(key=lambda finding: finding.outcome is not Outcome.DIFFERS)
        # An outlier that the verdict excused must not fail the build.
        failed = verdict.status is Status.DIFFERENT and listed and listed[0].outcome is Outcome.DIFFERS
        lines = [f"{finding.outcome}: {finding.text}" for finding in listed[:_MOST_LINES]]
        _case(suite, "samesight.images", str(key), "failure" if failed else None, lines)
    for key, message in verdict.skipped.items():
        _case(suite, "samesight.images", str(key), "error", [message])


def _case(suite: ElementTree.Element, group: str, name: str, problem: str | None, lines: list[str]) -> None:
    case = ElementTree.SubElement(suite, "testcase", classname=group, name=printable(name))
    if lines:
        attributes = {"message": printable(lines[0])} if problem else {}
        ElementTree.SubElement(case, problem or "system-out", attributes).text = "\n".join(
            map(printable, lines)
        )
