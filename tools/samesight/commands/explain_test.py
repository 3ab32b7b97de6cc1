import json
from xml.etree import ElementTree

import pytest

import samesight
from samesight.benchmarks import faults
from samesight.cli import main
from samesight.tasks.detections.coco import to_coco
from samesight.testing.sample_verdicts import MARKUP
from samesight.testing.scenes import detect

REFERENCE = detect(images=8)
SHIFTED = faults.boxes(lambda x: x + 12)(REFERENCE)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sides = {
        "reference": REFERENCE,
        "shifted": SHIFTED,
        "lost": faults.IN_DETECTIONS["a lost class"](REFERENCE),
        "noisy": detect(images=8, noise=40),
    }
    for name, results in sides.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(to_coco(results.by_image)))
    return tmp_path


@pytest.mark.parametrize("command", ["explain", "compare"])
def test_only_the_accepted_cause_is_taken_out(files, capsys, command):
    accept = ["--accept", "box_shift", "--accept", "top_k"]
    assert main([command, "reference.json", "shifted.json", *accept]) == 0
    shown = capsys.readouterr().out
    assert "Accepted (box_shift): The candidate's boxes are 12 px" in shown
    assert "--accept top_k changed nothing" in shown
    assert main([command, "reference.json", "lost.json", *accept]) == 1
    both = faults.IN_DETECTIONS["a lost class"](SHIFTED)
    verdict = samesight.compare(REFERENCE, both, accept="box_shift")
    assert (verdict.status, [cause.id for cause in verdict.causes]) == ("different", ["class_missing"])


@pytest.mark.parametrize("command", ["explain", "compare"])
def test_every_report_shows_the_cause(files, capsys, command):
    reports = ["--json", "r.json", "--junit", "r.xml", "--html", "r.html"]
    assert main([command, "reference.json", "shifted.json", *reports]) == 1
    text = "The candidate's boxes are 12 px to the right and 12 px lower."
    shown = capsys.readouterr().out
    assert f"Cause (box_shift): {text}" in shown
    assert "agreement goes from 0% to 100%, and no fault is left." in shown
    assert json.loads((files / "r.json").read_text())["causes"] == [
        {
            "id": "box_shift",
            "part": "output",
            "page": "docs/causes/boxes.md",
            "text": text,
            "agreement_before": 0,
            "agreement_after": 1,
            "complete": True,
            "flags": [],
            "details": {"shift": pytest.approx([12, 12], abs=1e-3)},
        }
    ]
    suite = ElementTree.parse(files / "r.xml").find("testsuite")
    assert suite.find("properties/property").attrib == {"name": "cause", "value": "box_shift"}
    assert text in suite.find("testcase/failure").text
    assert text in (files / "r.html").read_text()


@pytest.mark.parametrize(("candidate", "status"), [("reference.json", 0), ("noisy.json", 1)])
def test_without_a_cause_the_list_is_empty(files, capsys, candidate, status):
    assert main(["explain", "reference.json", candidate, "--json", "r.json"]) == status
    assert json.loads((files / "r.json").read_text())["causes"] == []
    assert ("No known cause. Seen in 8 of 8 images" in capsys.readouterr().out) == bool(status)


def test_result_files_need_no_suffix(files):
    names = [(files / f"{name}.json").rename(name) for name in ("reference", "shifted")]
    assert [cause.id for cause in samesight.explain(*names).causes] == ["box_shift"]


def test_the_search_can_be_left_out(files, capsys):
    assert main(["compare", "reference.json", "shifted.json", "--no-causes"]) == 1
    assert "ause" not in capsys.readouterr().out


def test_a_label_in_a_cause_stays_text(files):
    (files / "labels.json").write_text(json.dumps([MARKUP] * 6))
    main(["explain", "reference.json", "lost.json", "--labels=labels.json", "--junit=r.xml", "--html=r.html"])
    assert f"never finds {MARKUP}." in ElementTree.parse(files / "r.xml").find("*/testcase/failure").text
    assert "<img" not in (files / "r.html").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("reference.json shifted.json lost.json", "lost.json is a third"),
        ("reference.json shifted.json --on torch", "--on is for a model"),
        ("reference.json shifted.json --json shifted.json", "would overwrite the candidate"),
        ("reference.json absent.json", "absent.json"),
        ("model.onnx photos --images photos", "--images is for result files"),
    ],
)
def test_a_bad_line_gives_one_message(files, capsys, words, message):
    assert main(["explain", *words.split()]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line


def test_in_python_it_takes_results_in_memory():
    verdict = samesight.explain(to_coco(REFERENCE.by_image), SHIFTED, min_score=0.6)
    assert ([cause.id for cause in verdict.causes], verdict.min_score) == (["box_shift"], 0.6)
