"""`bench` with baselines. The models run, in this process, and their times are scripted."""

import itertools
import json
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from samesight.base import hardware
from samesight.cli import main
from samesight.commands import bench, bench_worker
from samesight.commands.slowdown import REPEATS
from testkit.toy_images import write_many
from testkit.toy_onnx import grid_detector, write_onnx

FILE = Path("times.json")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    grid_detector(Path("model.onnx"))
    grid_detector(Path("shifted.onnx"), shift=4)
    write_many(Path("photos"), 2)
    machine = SimpleNamespace(seconds={"onnxruntime": 0.1, "openvino": 0.05}, timed=[], faulty_process=None)
    jitter, known = itertools.cycle([1, 1.01, 0.99, 1.02, 0.98]), {}

    def measure(job):
        model = "shifted.onnx" if len(machine.timed) == machine.faulty_process else job.model
        machine.timed.append(job.target.runner)
        if model not in known:
            on_reference = replace(job.target, runner="onnxruntime")
            known[model] = bench_worker.measure(replace(job, model=model, target=on_reference))
        results = known[model].results
        image_s = [machine.seconds[job.target.runner] * next(jitter)] * len(results.timing.image_s)
        return known[model]._replace(
            results=replace(results, timing=replace(results.timing, image_s=image_s))
        )

    monkeypatch.setattr(bench, "_in_child", measure)
    return machine


@pytest.fixture
def command(machine, capsys):
    def run(flags, subject="model.onnx photos --on onnxruntime openvino"):
        machine.timed.clear()
        status = main(["bench", *subject.split(), "--device=cpu", "--threads=1", "--runs=2", *flags.split()])
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture
def saved(command):
    status, said = command(f"--save-baseline {FILE}")
    assert (status, f"Saved the baseline to {FILE}." in said) == (0, True), said
    return json.loads(FILE.read_text())


def test_the_file_has_a_version_and_each_process_s_time(saved, machine):
    assert (saved["format"], saved["version"]) == ("samesight-baseline", 1)
    assert saved["seconds"]["openvino:fp32"] == pytest.approx([0.05] * REPEATS, rel=0.03)
    assert machine.timed[1:] == ["onnxruntime", "openvino"] * REPEATS


def test_the_same_speed_passes_in_another_checkout_and_for_fewer_runners(saved, command):
    Path("elsewhere").mkdir()
    shutil.move("photos", "elsewhere")
    shutil.move("model.onnx", "elsewhere")
    status, said = command(f"--baseline {FILE}", "elsewhere/model.onnx elsewhere/photos --on openvino")
    assert (status, "openvino:fp32 is within its baseline" in said, "changed" in said) == (0, True, False)


def test_an_int8_file_is_not_called_fp32(command):
    graph = """(float[1, 3, 32, 32] x) => (float[1, 3, 32, 32] y) <float step = {0.01}> {
        codes = QuantizeLinear(x, step)
        y = DequantizeLinear(codes, step)
    }"""
    write_onnx(Path("model.onnx"), graph)
    command(f"--save-baseline {FILE}")
    assert "openvino:int8 is within its baseline" in command(f"--baseline {FILE}")[1]


def test_a_slower_runner_fails_in_every_report(saved, command, machine):
    machine.seconds["openvino"] *= 1.3
    status, said = command(f"--baseline {FILE} --json r.json --junit r.xml --html r.html")
    assert status == 1
    assert "openvino:fp32 is SLOWER" in said
    assert "openvino:fp32 is SLOWER" in Path("r.html").read_text()
    assert [speed["slower"] for speed in json.loads(Path("r.json").read_text())["speeds"]] == [False, True]
    report = ElementTree.parse("r.xml").getroot()
    assert [case.get("name") for case in report.findall(".//testcase[failure]")] == ["openvino:fp32"]
    assert report.get("failures") == "1"
    assert command(f"--baseline {FILE} --max-slowdown 40")[0] == 0


def test_an_edited_model_is_still_held_to_its_baseline(saved, command, machine):
    grid_detector(Path("model.onnx"), shift=1)
    machine.seconds["onnxruntime"] *= 2
    status, said = command(f"--baseline {FILE} --save-baseline new.json")
    assert (status, "have changed since" in said, Path("new.json").exists()) == (1, True, False)


def test_wrong_results_in_any_process_are_not_saved(command, machine):
    machine.faulty_process = 5
    status, said = command(f"--save-baseline {FILE}")
    assert (status, "no baseline was saved" in said, FILE.exists()) == (1, True, False)


@pytest.mark.parametrize(
    ("subject", "cause"),
    [
        ("shifted.onnx photos --on openvino", "another model (model.onnx, not shifted.onnx)"),
        ("model.onnx photos/0.png --on openvino", "other images (1)"),
        ("model.onnx photos --on openvino --channels bgr", "other settings (--channels unset, not bgr)"),
        ("model.onnx photos --on onnxruntime:fp16", "without onnxruntime:fp16"),
    ],
)
def test_another_case_is_refused_before_any_timing(saved, command, machine, subject, cause):
    status, said = command(f"--baseline {FILE}", subject)
    assert (status, cause in said, machine.timed) == (2, True, []), said


def test_another_machine_is_refused(saved, command, monkeypatch):
    assert "--threads 1, not 2" in command(f"--baseline {FILE} --threads 2")[1]
    monkeypatch.setattr(hardware, "cpu_identity", lambda: "Z80")
    status, said = command(f"--baseline {FILE}")
    assert (status, f"another machine ({saved['processor']}, not Z80)" in said) == (2, True)


def test_a_file_that_cannot_be_used_says_why(saved, command):
    def times(values):
        return {"seconds": dict.fromkeys(saved["seconds"], values)}

    for edit, cause in [
        ({"version": 2}, "Upgrade samesight"),
        ({"version": "1"}, "its version is '1'"),
        ({"format": "samesight-bench"}, "is not a baseline"),
        ({"seconds": {}}, "is damaged"),
        ({"settings": []}, "is damaged"),
        ({"devices": None}, "is damaged"),
        (times([0.1]), "7 positive times"),
        (times([float("nan")] * REPEATS), "7 positive times"),
        (times([0] * REPEATS), "7 positive times"),
    ]:
        FILE.write_text(json.dumps(saved | edit))
        status, said = command(f"--baseline {FILE}")
        assert (status, cause in said, str(FILE) in said) == (2, True, True), said


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--baseline absent.json", "there is no baseline at absent.json"),
        ("--max-slowdown 10", "Name them with --baseline"),
        ("--baseline a --max-slowdown nan", "--max-slowdown is nan"),
        ("--save-baseline photos", "it is a folder"),
        ("--save-baseline model.onnx", "--save-baseline would overwrite the model"),
        ("--baseline a --json a", "--json would overwrite the baseline"),
    ],
)
def test_bad_flags_are_refused_before_any_timing(command, machine, flags, cause):
    status, said = command(flags)
    assert (status, cause in said, machine.timed) == (2, True, []), said
