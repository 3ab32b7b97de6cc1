"""Runs pytest on a sample, on a machine with pretended devices."""

import subprocess
import sys
from pathlib import Path

import pytest

SAMPLE = """
import pytest

def test_plain(): ...
def test_each(device): ...
@pytest.mark.npu
def test_npu(): ...
@pytest.mark.manual
def test_long(): ...
"""


@pytest.fixture
def run_sample(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ":".join([str(Path(__file__).parents[1]), *sys.path]))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def run(*options, present=()):
        (tmp_path / "sample_test.py").write_text(SAMPLE)
        (tmp_path / "conftest.py").write_text(
            f"from testkit import selection\nselection.has_device = {('cpu', *present)}.__contains__\n"
        )
        command = [sys.executable, "-m", "pytest", "-p", "testkit.selection", "-v", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


def outcomes(result):
    lines = [line for line in result.stdout.splitlines() if line.startswith("sample_test.py::")]
    return dict(line.removeprefix("sample_test.py::test_").split()[:2] for line in lines)


def test_by_default_the_devices_that_are_there_run_and_the_others_skip(run_sample):
    assert outcomes(run_sample(present=["gpu"])) == {
        "plain": "PASSED",
        "each[cpu]": "PASSED",
        "each[cuda]": "PASSED",
        "npu": "SKIPPED",
    }


@pytest.mark.parametrize(
    ("option", "names"),
    [
        ("--device=cpu", ["plain", "each[cpu]"]),
        ("--device=gpu", ["each[cuda]"]),
        ("--device=npu", ["npu"]),
        ("--manual", ["long"]),
    ],
)
def test_a_target_runs_only_its_own_tests(run_sample, option, names):
    assert outcomes(run_sample(option, present=["gpu", "npu"])) == dict.fromkeys(names, "PASSED")


def test_a_missing_device_that_was_asked_for_fails(run_sample):
    result = run_sample("--device=npu", present=["gpu"])
    assert result.returncode != 0
    assert "this machine has no npu" in result.stderr


def test_a_target_with_no_test_for_its_device_fails(run_sample):
    result = run_sample("--device=edgetpu", present=["edgetpu"])
    assert result.returncode == pytest.ExitCode.NO_TESTS_COLLECTED


def test_a_thinned_test_runs_each_case_once_between_the_two_runs(run_sample, monkeypatch):
    cases = (
        "import pytest\n@pytest.mark.thinned(3)\n@pytest.mark.parametrize('n', range(4))\ndef test_of(n): ..."
    )
    monkeypatch.setitem(globals(), "SAMPLE", cases)
    assert list(outcomes(run_sample())) == ["of[0]", "of[3]"]
    assert list(outcomes(run_sample("--manual"))) == ["of[1]", "of[2]"]
