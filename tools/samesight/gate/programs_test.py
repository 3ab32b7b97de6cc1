"""Programs as either side of a recording."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from samesight.base.errors import SamesightError
from samesight.gate import bazel
from samesight.gate.recording import Recording
from samesight.sides.subject import Subject
from samesight.testing.toy_programs import PYTHON, enter_project, script, shift_app
from testkit.toy_onnx import channel_classifier

PROGRAMS = ["predict:app.py:rows", f"cmd:{PYTHON} app.py {{images}} {{out}}"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "first").mkdir()
    enter_project(tmp_path / "first", monkeypatch)


def recording(model, **settings):
    return Recording(Path("recorded"), Subject.of(model, "photos", None, None, settings), "make update")


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_is_checked_against_a_recorded_model(program):
    recording("model.onnx").update(program)
    assert recording("model.onnx").check(against=program, device="cpu").same
    with pytest.raises(SamesightError, match="--on is for a model"):
        recording("model.onnx").check(against=program, on="openvino")
    shift_app(3)
    assert [cause.id for cause in recording("model.onnx").check(against=program).causes] == ["box_shift"]


def test_the_model_finds_a_fault_in_the_input_where_it_can_be_loaded(monkeypatch):
    def check():
        return gate.check(against=lambda bgr: np.mean(bgr, (0, 1))[None] / 255 * 8, precision="fp32")

    def lacking(*_):
        raise SamesightError("cannot import torch.")

    channel_classifier(Path("model.onnx"))
    gate = recording("model.onnx", decoder="tensors")
    gate.update()
    assert [cause.id for cause in check().causes] == ["channel_order"]
    monkeypatch.setattr("samesight.gate.recording.load_model", lacking)
    assert (check().exit_status, "for lack of the model" in str(check())) == (1, True)


@pytest.mark.parametrize("kind", ["predict", "cmd"])
def test_a_recorded_program_passes_in_another_checkout_until_one_of_its_files_changes(
    kind, tmp_path, monkeypatch
):
    start = script("from app import rows\nif __name__ == '__main__': app.main(*sys.argv[1:])")

    def gate():
        own = start.replace("run.py", str(Path("run.py").absolute()))
        return recording("predict:run.py:rows" if kind == "predict" else f"cmd:{own} {{images}} {{out}}")

    assert gate().update()
    assert not any(str(tmp_path) in path.read_text() for path in Path("recorded").iterdir())
    monkeypatch.chdir(shutil.copytree(".", tmp_path / "second"))
    assert gate().check(device="cpu").same
    assert gate().check(against="model.onnx", on="onnxruntime").same
    assert not gate().update()
    shift_app(0.0001)
    with pytest.raises(SamesightError, match=r"stale: the model's files \(app.py\)"):
        gate().check()


def test_a_callable_goes_stale_with_its_code():
    def gate():
        return recording(runpy.run_path("app.py")["rows"])

    gate().update()
    assert gate().check().same
    shift_app(0.0001)
    with pytest.raises(SamesightError, match="stale: the model changed"):
        gate().check()


def test_the_fixture_takes_a_callable_and_a_command():
    Path("pytest.ini").touch()
    Path("test_app.py").write_text(
        "import app\n"
        "def test_function(samesight_check): samesight_check('model.onnx', 'photos', against=app.rows)\n"
        f"def test_command(samesight_check): samesight_check({PROGRAMS[1]!r}, 'photos', timeout=60)\n"
    )

    def run(*flags):
        words = [
            sys.executable,
            "-m",
            "pytest",
            "-p",
            "samesight.gate.plugin",
            "-p",
            "no:cacheprovider",
            *flags,
        ]
        alone = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        return subprocess.run(words, env=alone, capture_output=True, text=True).stdout

    assert "2 passed" in run("--samesight-update")
    shift_app(3)
    said = run()
    assert ("2 failed" in said, "box_shift" in said, "is stale" in said) == (True, True, True)


def test_the_program_of_samesight_test_takes_a_program(monkeypatch):
    rule = dict.fromkeys(["weights", "config"]) | {key: {} for key in ("settings", "against_set", "verdict")}
    rule |= {"model": "model.onnx", "against": PROGRAMS[0], "images": ["photos"], "data": []}
    Path("a.json").write_text(
        json.dumps(rule | {"package": "", "recording": "recorded", "update": "//:a.update"})
    )
    monkeypatch.setenv("BUILD_WORKSPACE_DIRECTORY", ".")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    for name in ("TEST_TMPDIR", "TEST_UNDECLARED_OUTPUTS_DIR", "XML_OUTPUT_FILE"):
        monkeypatch.delenv(name, raising=False)
    assert [bazel.main(["a.json", *words]) for words in (["update"], ["program", "cpu"])] == [0, 0]
    shift_app(3)
    assert bazel.main(["a.json", "program", "cpu"]) == 1
