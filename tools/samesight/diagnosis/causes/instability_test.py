import itertools
from pathlib import Path

import numpy as np
import onnx
import pytest

import samesight
from samesight.diagnosis.stability import with_stability
from samesight.inputs.images import find_images
from samesight.models.loading import load_model
from samesight.runners.base import Target
from samesight.runners.onnx_runtime import OnnxRuntime
from samesight.sides.pipeline import Pipeline
from samesight.tasks.store import save_results
from testkit.toy_images import write_many
from testkit.toy_onnx import grid_detector


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_many(tmp_path / "photos", 12)
    for name in ("model.onnx", "port.onnx"):
        grid_detector(Path(name))


@pytest.fixture
def spoil(monkeypatch):
    """Multiplies the scores of port.onnx by what a function of the runner gives."""

    def install(gain):
        def infer(runner, session, inputs, real=OnnxRuntime.infer):
            factor = np.float32(gain(runner) if runner.graph.path.name == "port.onnx" else 1)
            outputs = real(runner, session, inputs)
            return outputs | {"scores": outputs["scores"] * factor}

        monkeypatch.setattr(OnnxRuntime, "infer", infer)

    return install


def check(model="model.onnx", against="port.onnx", **options):
    return samesight.check(model, "photos", against=against, on="onnxruntime", threads=1, **options)


def drifting():
    calls = itertools.count()
    return lambda runner: 0.97 ** next(calls)


FAULTS = {
    "state": drifting,
    "threads": lambda: lambda runner: 0.5 if runner.target.threads == 1 else 1,
    "nan": lambda: lambda runner: 1 if runner.target.threads == 1 else np.nan,
    "junk and nan": lambda: lambda runner: [np.nan] + [0.01 if runner.target.threads == 1 else 2] * 15,
    "error": lambda: lambda runner: 1 if runner.target.threads == 1 else int("junk"),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("side", ["reference", "candidate"])
def test_two_answers_blame_the_runtime_and_no_port(spoil, fault, side):
    spoil(FAULTS[fault]())
    verdict = check() if side == "candidate" else check("port.onnx", "model.onnx")
    [cause] = verdict.causes
    assert (verdict.exit_status, cause.id, cause.details["sides"]) == (2, "unstable_runtime", [side])
    assert cause.text.startswith("port.onnx on onnxruntime:fp32 gave two answers")


def test_a_large_set_is_withheld_too(spoil, monkeypatch):
    monkeypatch.setattr("samesight.datasets.parts._MOST_IMAGES", 4)
    monkeypatch.setattr("samesight.datasets.parts._FEWEST_IMAGES", 4)
    spoil(drifting())
    verdict = check()
    assert (verdict.exit_status, [cause.id for cause in verdict.causes]) == (2, ["unstable_runtime"])


def test_another_order_of_summing_is_no_instability(spoil):
    jitter = np.random.default_rng(0)
    spoil(lambda runner: 1 + 1e-5 * jitter.standard_normal())
    assert check().same


@pytest.mark.parametrize("gain", [0.5, np.nan])
def test_a_port_that_is_steadily_wrong_stays_at_fault(spoil, gain):
    jitter = np.random.default_rng(0)
    spoil(lambda runner: gain + 1e-6 * jitter.standard_normal())
    verdict = check()
    assert verdict.exit_status == 1
    assert "unstable_runtime" not in [cause.id for cause in verdict.causes]


def test_a_random_port_is_at_fault_and_a_random_reference_judges_none():
    model = onnx.load("port.onnx")
    image = model.graph.input[0].name
    for node in model.graph.node:
        node.input[:] = ["noisy" if name == image else name for name in node.input]
    model.graph.node.insert(
        0, onnx.helper.make_node("RandomNormalLike", [image], ["noisy"], mean=0.5, scale=3.0)
    )
    onnx.save(model, "port.onnx")
    verdicts = check(causes=False), check("port.onnx", "model.onnx")
    assert [(each.exit_status, list(each.causes)) for each in verdicts] == [(1, []), (2, [])]
    assert all("draws random numbers" in str(each) for each in verdicts)


def test_a_result_file_keeps_the_finding(spoil):
    spoil(drifting())
    files = find_images("photos")
    with Pipeline(
        load_model("port.onnx", None, None, {}), Target("onnxruntime", "fp32", "cpu", 1)
    ) as pipeline:
        save_results(with_stability(pipeline.record(files), pipeline, files), "port.json")
    samesight.run("model.onnx", "photos", on="onnxruntime", out="model.json")
    for verdict in (
        samesight.compare("model.json", "port.json"),
        samesight.check("model.onnx", "photos", against="port.json"),
    ):
        assert (verdict.exit_status, [cause.id for cause in verdict.causes]) == (2, ["unstable_runtime"])
