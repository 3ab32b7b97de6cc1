"""The plugin in other people's projects, found by the entry point that pyproject.toml declares."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import tomllib

from testkit.toy_images import write_many
from testkit.toy_onnx import grid_detector

# Whatever this machine has, theirs has an Edge TPU alone.
CONFTEST = """
import samesight.gate.plugin
samesight.gate.plugin.has_device = lambda device: device == "edgetpu"
"""
CHECKS = """
import pytest

@pytest.mark.parametrize("on", ["onnxruntime", pytest.param("tensorrt:fp16", marks=pytest.mark.gpu)])
def test_sound(samesight_check, on):
    assert samesight_check("model.onnx", "photos", on=on).same

def test_faulty(samesight_check):
    samesight_check("model.onnx", "photos", on="onnxruntime", against="port.onnx")

@pytest.mark.npu
def test_away(samesight_check):
    samesight_check("model.onnx", "photos", recording="away")

def test_two_in_one_folder(samesight_check):
    for channels in ("rgb", "bgr"):
        samesight_check("model.onnx", "photos", on="onnxruntime", channels=channels)
"""
MARKED = """
import sys
import pytest

@pytest.mark.gpu
def test_gpu(): pass

@pytest.mark.edgetpu
def test_edgetpu(): pass

@pytest.mark.npu
def test_npu(): pass

def test_nothing_heavy_is_loaded():
    ours = {name for name in sys.modules if name.startswith(("samesight", "numpy", "PIL"))}
    own = {"base", "base.lazy", "base.telemetry", "gate", "gate.devices", "gate.plugin"}
    assert ours == {"samesight", *(f"samesight.{name}" for name in own)}
"""


@pytest.fixture
def run(tmp_path, monkeypatch, pytestconfig):
    """Runs pytest in a new project, and gives each test's outcome and message."""
    entries = tomllib.loads(pytestconfig.inipath.read_text())["project"]["entry-points"]["pytest11"]
    installed = tmp_path / "site/samesight-0.dist-info"
    installed.mkdir(parents=True)
    (installed / "METADATA").write_text("Name: samesight\nVersion: 0\n")
    (installed / "entry_points.txt").write_text(f"[pytest11]\nsamesight = {entries['samesight']}\n")
    monkeypatch.setenv(
        "PYTHONPATH", os.pathsep.join([str(installed.parent), *map(os.path.abspath, sys.path)])
    )
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("TEST_UNDECLARED_OUTPUTS_DIR", raising=False)
    monkeypatch.chdir(tmp_path)
    Path("conftest.py").write_text(CONFTEST)
    Path("pytest.ini").touch()

    def run(tests, *flags):
        Path("test_theirs.py").write_text(tests)
        command = [sys.executable, "-m", "pytest", "-psamesight", "--strict-markers", "--junitxml=out.xml"]
        done = subprocess.run([*command, *flags], capture_output=True, text=True)
        assert done.returncode in (0, 1), done.stdout + done.stderr
        cases = ElementTree.parse("out.xml").iter("testcase")
        return {
            case.get("name").removeprefix("test_"): f"{case[0].tag}: {case[0].get('message')}"
            if len(case)
            else "passed"
            for case in cases
        }

    return run


def kinds(outcomes):
    return [outcome.partition(":")[0] for outcome in outcomes.values()]


def test_recording_and_checking(run):
    grid_detector(Path("model.onnx"))
    grid_detector(Path("port.onnx"), shift=3)
    write_many(Path("photos"), 4)

    missing = run(CHECKS)
    assert kinds(missing) == ["failure", "skipped", "failure", "skipped", "failure"]
    assert "pytest test_theirs.py::test_sound --samesight-update" in missing["sound[onnxruntime]"]
    assert not Path("recordings").exists()

    updated = run(CHECKS, "--samesight-update")
    assert kinds(updated) == ["passed", "skipped", "failure", "skipped", "failure"]
    assert "recorded, but not checked" in updated["away"]
    assert "a folder of its own" in updated["two_in_one_folder"]
    assert Path("away/results.json").exists()
    assert Path("recordings/test_theirs/test_sound-model.onnx/results.json").exists()

    checked = run(CHECKS, "--samesight-reports=reports", "--samesight-require=npu")
    assert kinds(checked) == ["passed", "skipped", "failure", "error", "failure"]
    assert "DIFFERENT" in checked["faulty"]
    assert "this machine has no npu" in checked["away"]
    assert {path.suffix for path in Path("reports").glob("*faulty*")} == {".html", ".json", ".md", ".xml"}


def test_the_markers_skip_for_a_missing_device(run):
    assert kinds(run(MARKED, "-Werror")) == ["skipped", "passed", "skipped", "passed"]


def test_a_project_s_own_marker_is_left_alone(run):
    Path("pytest.ini").write_text("[pytest]\nmarkers = gpu: any maker's\n")
    assert kinds(run(MARKED)) == ["passed", "passed", "skipped", "passed"]


def test_it_runs_beside_our_own_test_kit(run):
    outcomes = run(MARKED, "-ptestkit.selection", "-ptestkit.fixtures", "-ptestkit.isolation", "--device=cpu")
    assert outcomes == {"nothing_heavy_is_loaded": "passed"}
