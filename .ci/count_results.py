"""Prints the totals of a `bazel test` run from its --build_event_json_file.

A test case counts as one, and so does a target that was skipped or failed without reporting a case.
"""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname
from xml.etree import ElementTree


def case_outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags or case.get("status") == "notrun" else "passed"


def count_target(result: dict[str, Any]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for output in result.get("testActionOutput", []):
        if output["name"] == "test.xml":
            report = ElementTree.parse(url2pathname(urlparse(output["uri"]).path))
            counts.update(map(case_outcome, report.iter("testcase")))
    if result.get("status") != "PASSED":
        counts["failed"] = max(counts["failed"], 1)
    return counts


def main(events: Path) -> None:
    totals: Counter[str] = Counter()
    for event in map(json.loads, events.read_text().splitlines()):
        if "testResult" in event:
            totals += count_target(event["testResult"])
        elif "targetCompleted" in event["id"] and not event.get("completed", {}).get("success"):
            totals["skipped" if event.get("aborted", {}).get("reason") == "SKIPPED" else "failed"] += 1
    print(", ".join(f"{totals[outcome]} {outcome}" for outcome in ("passed", "failed", "skipped")))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
