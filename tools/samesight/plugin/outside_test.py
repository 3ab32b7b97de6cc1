"""The plug-in of docs/plugins.md, installed as another distribution."""

import importlib
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tomllib

import samesight
from samesight.cli import main
from samesight.datasets.allocation import allocate
from samesight.sides.side import Job
from testkit.toy_images import write_images
from testkit.toy_onnx import write_onnx

MANUAL = Path(__file__).parents[3] / "docs/plugins.md"
FILES = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", MANUAL.read_text(), re.DOTALL))
PLUGGED = ["heat.onnx", "photos", "--decoder", "peak", "--on", "evaluator", "-q"]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    site = tmp_path_factory.mktemp("site-packages")
    for name, text in FILES.items():
        (site / name).write_text(text)
    groups = tomllib.loads(FILES["pyproject.toml"])["project"]["entry-points"]
    lines = [line for group, own in groups.items() for line in (f"[{group}]", *map(" = ".join, own.items()))]
    (site / "peaks-1.dist-info").mkdir()
    (site / "peaks-1.dist-info/METADATA").write_text("Name: peaks\nVersion: 1\n")
    (site / "peaks-1.dist-info/entry_points.txt").write_text("\n".join(lines))
    return site


@pytest.fixture(autouse=True)
def here(installed, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(installed)
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    write_images(Path("photos"), [(32, 32)] * 12)
    for name, last in (("heat.onnx", "Identity"), ("turned.onnx", "Transpose<perm = [0, 1, 3, 2]>")):
        graph = "(float[N, 3, 16, 16] x) => (float[N, 1, 16, 16] y) <float[1, 3, 1, 1] w = {3, 1, -2}>"
        write_onnx(Path(name), f"{graph} {{ heat = Conv(x, w) y = {last}(heat) }}")


def test_each_is_one_short_file_that_imports_nothing_private():
    assert len(FILES) == 6
    for text in FILES.values():
        assert len(text.splitlines()) < 30
        assert set(re.findall(r"(?:from|import) (samesight\S*)", text)) <= {"samesight.plugin"}


def test_run_stores_and_lists_its_results(capsys):
    assert main(["run", *PLUGGED, "--batch", "4"]) == 0
    assert re.search(r"^0: x \d+\.0, y \d+\.0$", capsys.readouterr().out, re.MULTILINE)
    results = samesight.run("heat.onnx", "photos", decoder="peak", on="evaluator", out="points.json")
    assert samesight.load_results("points.json").by_image == results.by_image
    assert (results.kind, main(["compare", "points.json", "points.json"])) == ("point", 0)


def test_check_judges_names_its_cause_and_reports():
    assert main(["check", *PLUGGED]) == 0
    reports = ["--json", "r.json", "--junit", "r.xml", "--html", "r.html"]
    assert main(["check", *PLUGGED, "--against", "turned.onnx", *reports]) == 1
    report = json.loads(Path("r.json").read_text())
    assert (report["kind"], [cause["id"] for cause in report["causes"]]) == ("point", ["swapped_axes"])
    assert all("the point moved by" in Path(name).read_text() for name in ("r.xml", "r.html"))


def test_its_format_is_a_port_and_a_fault_in_preprocessing_is_found():
    np.save("weights.npy", np.float32([3, 1, -2]))
    assert samesight.check("heat.onnx", "photos", decoder="peak", against="weights.npy").same
    swapped = samesight.check(
        "heat.onnx", "photos", decoder="peak", against="weights.npy", against_set={"channels": "bgr"}
    )
    assert [cause.id for cause in swapped.causes] == ["channel_order"]


def test_explain_says_that_it_saw_no_layers():
    write_onnx(
        Path("other.onnx"),
        "(float[1, 3, 16, 16] x) => (float[1, 1, 16, 16] y) <float[1, 3, 1, 1] w = {-1, -4, -1}> { y = Conv(x, w) }",
    )
    verdict = samesight.explain("heat.onnx", "photos", decoder="peak", against="other.onnx", on="evaluator")
    assert (verdict.trail, "the evaluator runner does not show its inner tensors" in str(verdict)) == (
        None,
        True,
    )


def test_bench_times_it():
    benchmark = samesight.bench("heat.onnx", "photos", decoder="peak", on="evaluator", runs=1)
    assert (benchmark.exit_status, [row.runner for row in benchmark.rows]) == (
        0,
        ["onnxruntime:fp32", "evaluator:fp32"],
    )


def test_the_gate_records_and_checks_it():
    Path("test_gate.py").write_text(
        "def test_sound(samesight_check): samesight_check('heat.onnx', 'photos', decoder='peak', on='evaluator')\n"
        "def test_bad(samesight_check): samesight_check('heat.onnx', 'photos', decoder='peak', against='turned.onnx')\n"
    )
    command = [sys.executable, "-m", "pytest", "-psamesight.gate.plugin", "-q", "-rA"]
    options = {
        "env": {"PYTHONPATH": ":".join(sys.path), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        "capture_output": True,
    }
    subprocess.run([*command, "--samesight-update"], **options)
    said = subprocess.run(command, text=True, **options).stdout
    assert re.findall(r"^(PASSED|FAILED) \S+::(\w+)", said, re.MULTILINE) == [
        ("PASSED", "test_sound"),
        ("FAILED", "test_bad"),
    ]
    assert "x and y are exchanged" in said


@pytest.mark.parametrize(("model", "on"), [("heat.onnx", "evaluator"), ("weights.npy", None)])
def test_it_claims_no_gpu_under_ray(model, on):
    np.save("weights.npy", np.float32([3, 1, -2]))
    job = Job(
        model=model,
        settings={},
        on=on,
        **dict.fromkeys(["weights", "config", "device", "threads", "streams"]),
    )
    assert allocate(job, [{"CPU": 8, "GPU": 1}]).requests == {"num_cpus": 8}


@pytest.mark.parametrize("module", ["", ".layers", ".onnx", ".system", ".testing", ".vision"])
def test_every_listed_name_is_there(module):
    loaded = importlib.import_module(f"samesight.plugin{module}")
    assert all(getattr(loaded, name) is not None for name in loaded.__all__)
