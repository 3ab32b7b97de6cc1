import json

import pytest

from testkit import device_report
from testkit.device_report import Step, main, performed, steps_for


@pytest.mark.parametrize(
    ("code", "seconds", "outcome", "lacks"),
    [
        ("pass", 60, "passed", []),
        ("import not_installed.part", 60, "not run", ["not_installed"]),
        ("import testkit.misspelt", 60, "failed", []),
        ("print(\"No module named 'triton'\"); assert False", 60, "failed", []),
        ("import os; os.abort()", 60, "failed", []),
        ("import time; time.sleep(60)", 0.2, "stopped", []),
    ],
)
def test_a_missing_package_is_neither_a_pass_nor_a_failure(code, seconds, outcome, lacks):
    result = performed(Step("step", ["-c", code]), seconds)
    assert (result["outcome"], result["lacks"]) == (outcome, lacks)


def test_each_test_has_its_own_outcome(tmp_path):
    (tmp_path / "a_test.py").write_text("import not_installed")
    (tmp_path / "b_test.py").write_text("def test_good(): pass\ndef test_bad(): assert 1 == 2")
    flags = [f"--rootdir={tmp_path}", "--noconftest", "--continue-on-collection-errors"]
    result = performed(Step("step", ["-m", "pytest", str(tmp_path), *flags]), 60)
    assert [test["outcome"] for test in result["tests"]] == ["not run", "passed", "failed"]
    assert (result["outcome"], result["lacks"]) == ("failed", ["not_installed"])


def test_first_runs_come_before_tests_and_those_before_benchmarks():
    kinds = [step.arguments[1].rpartition(".")[2] for step in steps_for(["edgetpu", "gpu"], None)]
    assert list(dict.fromkeys(kinds)) == ["first_run", "pytest", "gpu", "speed"]


@pytest.mark.parametrize(
    ("code", "outcome", "status"),
    [("pass", "passed", 0), ("1 / 0", "failed", 1), ("import absent", "not run", 2)],
)
def test_the_file_and_the_status_tell_what_happened(monkeypatch, tmp_path, code, outcome, status):
    monkeypatch.setattr(device_report, "steps_for", lambda *_: [Step("step", ["-c", code])])
    monkeypatch.setattr(device_report, "_machine", dict)
    assert main(["--out", str(tmp_path / "devices.json")]) == status
    assert json.loads((tmp_path / "devices.json").read_text())["steps"][0]["outcome"] == outcome
