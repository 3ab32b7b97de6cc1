"""The program of samesight_test, in what examples/gate does not show."""

import json
import os
from pathlib import Path
from unittest import mock

import pytest

from samesight.gate import bazel
from testkit.toy_images import write_many
from testkit.toy_onnx import grid_detector

RULE = dict.fromkeys(["weights", "config", "against"]) | {
    "model": "model.onnx",
    "images": ["photos"],
    "settings": {},
    "against_set": {},
    "verdict": {},
    "data": [],
    "package": "vision",
    "recording": "recordings/a",
    "update": "//vision:a.update",
}


@pytest.fixture
def start(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    grid_detector(Path("model.onnx"))
    write_many(Path("photos"), 2)
    Path("vision").mkdir()

    def start(*arguments, rule=RULE, **environment):
        Path("vision/a.json").write_text(json.dumps(rule))
        with mock.patch.dict(os.environ, environment, clear=True):
            return bazel.main(["vision/a.json", *arguments]), "".join(capsys.readouterr())

    return start


def test_an_update_writes_into_the_package_and_the_test_reads_it(start, tmp_path):
    status, said = start("onnxruntime", "cpu", TEST_TMPDIR=str(tmp_path))
    assert (status, "bazel run //vision:a.update" in said) == (2, True)
    assert start("update")[0] == 2
    status, said = start("update", BUILD_WORKSPACE_DIRECTORY=".")
    assert (status, said) == (0, "Recorded the reference in vision/recordings/a. Commit that folder.\n")
    assert start("onnxruntime", "cpu", TEST_TMPDIR=str(tmp_path), TEST_UNDECLARED_OUTPUTS_DIR="out")[0] == 0
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "report.html",
        "report.json",
        "report.md",
        "report.xml",
    ]


def test_a_missing_device_fails(start, monkeypatch):
    monkeypatch.setattr(bazel, "has_device", lambda device: False)
    status, said = start("onnxruntime", "gpu")
    assert (status, "this machine has no gpu" in said) == (2, True)


def test_a_missing_package_points_to_deps(start):
    status, said = start(
        "update", rule=RULE | {"model": "absent_package:build"}, BUILD_WORKSPACE_DIRECTORY="."
    )
    assert (status, "`deps` of samesight_test" in said) == (2, True)
