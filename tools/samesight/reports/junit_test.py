from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from samesight.core.findings import Status
from samesight.reports.junit import junit
from samesight.testing.sample_verdicts import MARKUP, detections_verdict


def parsed(*verdicts):
    return ElementTree.fromstring("".join(junit(*verdicts)).encode())


@pytest.mark.parametrize(
    ("changes", "failures", "errors"),
    [
        ({}, ["verdict", "3"], []),
        ({"status": Status.SAME}, [], []),
        ({"status": Status.UNKNOWN, "skipped": {9: "9.png is torn"}}, [], ["verdict", "9"]),
    ],
    ids=["different", "an-excused-outlier", "could-not-tell"],
)
def test_cases_fail_only_with_the_verdict(changes, failures, errors):
    root = parsed(detections_verdict(**changes))
    assert [case.get("name") for case in root.findall(".//testcase[failure]")] == failures
    assert [case.get("name") for case in root.findall(".//testcase[error]")] == errors
    assert (int(root.get("failures")), int(root.get("errors"))) == (len(failures), len(errors))


def test_each_verdict_has_a_suite_with_its_own_counts():
    root = parsed(detections_verdict(), detections_verdict(status=Status.SAME))
    assert [(each.get("tests"), each.get("failures")) for each in (root, *root)] == [
        ("8", "2"),
        ("4", "2"),
        ("4", "0"),
    ]


def test_markup_stays_text():
    failure = parsed(detections_verdict(cat=MARKUP)).find(".//testcase[@name='3']/failure")
    assert failure.get("message") == failure.text == f"differs: {MARKUP} moved by 10 px"


@given(st.text(st.characters(exclude_categories=())))
@example("\0\x0b\udc80\uffff")
def test_any_name_gives_well_formed_xml(name):
    assert len(parsed(detections_verdict(cat=name, skipped={name: name})).findall(".//testcase")) == 5
