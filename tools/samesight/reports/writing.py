"""Writing a verdict's reports to files."""

import os
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from samesight.base.errors import SamesightError
from samesight.base.files import Content, StrPath, write_files
from samesight.base.reading import planning, protect
from samesight.core.result_file import check_no_sidecar
from samesight.core.verdict import Verdict
from samesight.diagnosis.repair.outcome import Repair
from samesight.inputs.images import Images
from samesight.inputs.sources import find_anywhere
from samesight.reports import document
from samesight.reports.html import page
from samesight.reports.junit import junit as as_junit
from samesight.reports.markdown import markdown as as_markdown
from samesight.reports.trade import verdicts_and_trade

SUFFIXES = {"json": "json", "junit": "xml", "html": "html", "markdown": "md"}


def write_reports(
    verdict: Verdict | Repair,
    *,
    json: StrPath | None = None,
    junit: StrPath | None = None,
    html: StrPath | None = None,
    markdown: StrPath | None = None,
    images: Images | None = None,
) -> None:
    """Write the reports that are named.

    verdict: or what `repair` gave, whose page and Markdown also show its trade between loss and time.
    markdown: the summary, for a pull request or a CI job's page.
    images: the photographs for the page, where the results do not say or were recorded on another machine.
    """
    verdicts, trade = verdicts_and_trade(verdict)
    if (json or junit) and not verdicts:
        raise SamesightError("this repair judged no mix, so it has no JSON or JUnit report. Ask for html.")
    _protect(verdicts.values(), json, junit, html, markdown)
    contents: dict[Path, Content] = {}
    if json:
        contents[Path(json)] = document.report(*verdicts.values())
    if junit:
        contents[Path(junit)] = as_junit(*verdicts.values())
    if html:
        contents[Path(html)] = page(verdicts, find_anywhere(images) if images else {}, trade=trade)
    if markdown:
        contents[Path(markdown)] = as_markdown(verdicts, trade=trade)
    write_files(contents)


def write_bench_reports(
    bench: dict[str, Any],
    verdicts: Mapping[str, Verdict],
    *,
    json: StrPath | None = None,
    junit: StrPath | None = None,
    html: StrPath | None = None,
    markdown: StrPath | None = None,
) -> None:
    """The same for a benchmark's table, and its verdicts by runner."""
    _protect(verdicts.values(), json, junit, html, markdown)
    contents: dict[Path, Content] = {}
    if json:
        contents[Path(json)] = document.to_json(bench, indent=1) + "\n"
    if junit:
        contents[Path(junit)] = as_junit(*verdicts.values(), speeds=bench.get("speeds", ()))
    if html:
        contents[Path(html)] = page(verdicts, bench=bench)
    if markdown:
        contents[Path(markdown)] = as_markdown(verdicts, bench=bench)
    write_files(contents)


def _protect(verdicts: Iterable[Verdict], *paths: StrPath | None) -> None:
    for path in filter(None, paths):
        check_no_sidecar(Path(path))
    with planning({f"--{kind}": path for kind, path in zip(SUFFIXES, paths, strict=True)}):
        for side in (side for verdict in verdicts for side in (verdict.reference, verdict.candidate)):
            protect(side.files, side.name)


def leave_for_bazel(*verdicts: Verdict, whole_test: bool = False) -> None:
    """Under `bazel test`, put the JUnit report among the test's outputs.

    `whole_test` also offers it as the test's own result, unless something else has written that.
    """
    paths = []
    if folder := os.environ.get("TEST_UNDECLARED_OUTPUTS_DIR"):
        paths.append(Path(folder, f"samesight-{uuid.uuid4().hex[:8]}.xml"))
    if whole_test and (result := os.environ.get("XML_OUTPUT_FILE")) and not Path(result).exists():
        paths.append(Path(result))
    if paths:
        write_files({path: as_junit(*verdicts) for path in paths})
