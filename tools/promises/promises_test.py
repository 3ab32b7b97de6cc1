"""version_1/ holds what the first release wrote, through write_files.py and public_names.py. It never changes."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import samesight
from promises.public_names import public_names
from samesight.base import hardware
from samesight.cli import main


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("version_1"), tmp_path / "project"))


def stored(name):
    return json.loads(Path(name).read_text())


def keys(value, path=""):
    if isinstance(value, dict):
        return {path}.union(*(keys(inner, f"{path}/{key}") for key, inner in value.items()))
    return {path}.union(*(keys(inner, path) for inner in value)) if isinstance(value, list) else {path}


def test_every_name_parameter_and_flag_is_still_there():
    def words(lines):
        return {(name, word) for name, *rest in map(str.split, lines) for word in ("", *rest)}

    assert words(Path("names.txt").read_text().splitlines()) - words(public_names()) == set()


@pytest.mark.parametrize(
    "name", ["boxes.json", "packed.json.gz", "classes.json", "segmentation.json", "tensors.json"]
)
def test_results_open_whole_and_are_what_the_model_gives_now(name):
    results = samesight.load_results(f"results/{name}")
    assert (results.runner, results.precision, len(results.images), len(results.timing.image_s)) == (
        "onnxruntime",
        "fp32",
        4,
        4,
    )
    assert samesight.check(results.model, "photos", against=f"results/{name}", device="cpu").same


def test_recordings_are_fresh_and_pass():
    options = ["-psamesight.gate.plugin", "-c/dev/null", "--rootdir=.", "--confcutdir=.", "-q"]
    environment = {"PYTHONPATH": ":".join([".", *sys.path]), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "gate_checks.py", *options],
        env=environment,
        capture_output=True,
        text=True,
    )
    assert "7 passed" in done.stdout, done.stdout


def test_a_converted_file_keeps_its_settings():
    own = samesight.run("converted.onnx", "photos", on="onnxruntime")
    assert own.labels == {0: "cat", 1: "dog"}
    assert samesight.compare(
        samesight.run("classes.onnx", "photos", on="onnxruntime", config="net.toml"), own
    ).same


def test_a_plan_is_followed():
    verdict = samesight.check("classes.onnx", "photos", plan="plan.json", device="cpu")
    assert (verdict.same, verdict.candidate.precision) == (True, "fp16")


def test_a_saved_subgraph_still_fails():
    with pytest.raises(AssertionError, match=r"On onnxruntime:fp32, q \(Relu\) is off by"):
        samesight.assert_piece("piece")


def test_a_report_keeps_its_keys_and_its_verdict():
    main(
        [
            "explain",
            "classes.onnx",
            "photos",
            "--against",
            "faulty.onnx",
            "--on",
            "onnxruntime",
            "--json",
            "now.json",
        ]
    )
    before, now = stored("report.json"), stored("now.json")
    assert keys(before) <= keys(now)
    assert [(x["version"], x["verdict"], sum(x["counts"].values())) for x in (before, now)] == [
        (1, "different", 4)
    ] * 2


def test_a_baseline_is_compared_with_and_a_benchmark_keeps_its_keys():
    baseline = stored("baseline.json")
    Path("baseline.json").write_text(json.dumps(baseline | {"processor": hardware.cpu_identity()}))
    flags = [
        "--on",
        "onnxruntime",
        "--device",
        "cpu",
        "--threads",
        "1",
        "--baseline",
        "baseline.json",
        "--json",
        "now.json",
    ]
    assert main(["bench", "classes.onnx", "photos", *flags]) != 2
    now = stored("now.json")
    assert (keys(stored("bench.json")) <= keys(now), len(now["speeds"]), now["notes"]) == (True, 1, [])
