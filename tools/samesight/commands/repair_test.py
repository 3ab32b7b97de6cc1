"""Repairing ONNX files, which needs no torch."""

import json
import logging
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import samesight
from samesight import SamesightError
from samesight.commands.repair import repair
from samesight.core.findings import Status
from samesight.diagnosis.repair import trials
from samesight.models.onnx_file import load
from samesight.runners.base import Target
from samesight.runners.onnx_based import OnnxBased
from samesight.runners.onnx_runtime import OnnxRuntime
from samesight.runners.open_vino import OpenVino
from samesight.tasks.classes.result import Classes
from testkit.seeded_onnx import SIDE, write_classifier
from testkit.toy_images import write_images
from testkit.toy_onnx import channel_classifier

pytestmark = pytest.mark.usefixtures("own_folder")


@pytest.fixture
def images(tmp_path):
    return write_images(tmp_path, [(SIDE, SIDE)] * 12)


@pytest.fixture
def frail(tmp_path):
    """int8 loses all but one channel of the input of `narrow`."""
    return write_classifier(tmp_path / "frail.onnx", outlier=3000)


@pytest.fixture
def seconds(monkeypatch):
    """A clock that only runs move: by "fp32" or "lowered", and by "kept" for each layer that a plan keeps."""
    costs, elapsed, run = {"fp32": 1.0, "lowered": 0.5, "kept": 0.05}, [0.0], OnnxBased.run

    def timed(runner, inputs):
        plan = runner.plan
        elapsed[0] += costs["lowered"] + costs["kept"] * len(plan.kept) if plan else costs["fp32"]
        return run(runner, inputs)

    monkeypatch.setattr(OnnxBased, "run", timed)
    monkeypatch.setattr(trials, "clock", lambda: elapsed[0])
    return costs


def spying(monkeypatch, change=lambda verdict, draft: verdict):
    calls, verdict = [], trials.Trials.verdict

    def spy(self, plan, paths, draft=False):
        calls.append((plan.kept, set(paths), draft))
        return change(verdict(self, plan, paths, draft), draft)

    monkeypatch.setattr(trials.Trials, "verdict", spy)
    return calls


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("fault", "kept"), [({"gain": 2**14}, {"widen", "narrow"}), ({"after": 2**14}, {"widen"})]
)
def test_an_overflow_is_fixed_with_little_in_fp32(tmp_path, images, fault, kept):
    model = write_classifier(tmp_path / "m.onnx", **fault)
    found = repair(model, images, on="onnxruntime:fp16", out="fixed.onnx")
    assert (found.exit_status, found.plan.kept, found.trials) == (0, kept, 1)
    assert found.fp32_share == pytest.approx(
        len(kept) * 16 * 16 / (27 * 16 + 5 * 144 * 16 + 2 * 256), rel=1e-3
    )
    assert "Beyond fp16's range, or near it: widen" in str(found)
    samesight.convert(model, out="again.onnx", plan="fixed.plan.json")
    assert onnx.load("again.onnx") == onnx.load("fixed.onnx")
    # Unlike ONNX Runtime on a CPU, this holds each value in the type that the graph says.
    samesight.convert(model, out="plain.onnx", precision="fp16")
    image = {"image": np.ones((1, 3, SIDE, SIDE), np.float32)}
    exact, plain, fixed = (
        ReferenceEvaluator(str(x)).run(None, image)[0] for x in (model, "plain.onnx", "fixed.onnx")
    )
    assert not np.isfinite(plain).all()
    np.testing.assert_allclose(fixed, exact, atol=0.03)
    onnx.checker.check_model("fixed.onnx", full_check=True)


@pytest.mark.parametrize("on", ["onnxruntime:int8", "openvino:int8"])
def test_int8_is_fixed_and_every_command_follows_the_plan(frail, images, on):
    assert samesight.check(frail, images, on=on).status == "different"
    found = repair(frail, images, on=on, out="fixed.plan.json")
    assert "narrow" in found.plan.kept
    assert found.fp32_share < 0.1
    assert list(map(str, found.written)) == ["fixed.plan.json"]
    assert samesight.check(frail, images, on=on, plan="fixed.plan.json").same
    planned = samesight.run(frail, images, plan="fixed.plan.json")
    assert f"{planned.runner}:{planned.precision}" == on
    for key, result in found.verdict.candidate.by_image.items():
        np.testing.assert_allclose(planned.by_image[key].probabilities, result.probabilities, atol=1e-6)
    samesight.convert(frail, out="fixed.onnx", plan="fixed.plan.json")
    samesight.assert_same(planned, samesight.run("fixed.onnx", images, on=on), precision="fp32")


@pytest.mark.parametrize(
    ("flags", "bits"), [({"sse2", "avx2"}, 7), ({"sse2", "avx_vnni"}, 8), ({"asimd"}, 8)]
)
def test_the_cpu_s_runners_drop_a_bit_of_the_weights_only_on_x86_without_vnni(monkeypatch, flags, bits):
    monkeypatch.setattr("samesight.base.hardware.cpu_flags", lambda: flags)
    assert OpenVino.weight_bits() == OnnxRuntime.weight_bits() == bits


@pytest.mark.parametrize(("bits", "highest"), [(7, 63), (8, 127)])
def test_a_plan_keeps_the_weights_that_were_judged(frail, images, monkeypatch, bits, highest):
    monkeypatch.setattr(OnnxRuntime, "weight_bits", lambda *_: bits)
    repair(frail, images, on="onnxruntime:int8", out="p.json")
    samesight.convert(frail, out="fixed.onnx", plan="p.json")
    graph = onnx.load("fixed.onnx").graph
    stored = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    rounding = [
        node.input for node in graph.node if node.op_type == "QuantizeLinear" and node.input[0] in stored
    ]
    assert rounding
    for weights, scales, _ in rounding:
        assert np.abs(stored[weights]).max() / stored[scales].max() == pytest.approx(highest)


def test_openvino_saturates_no_sum_of_the_largest_products(tmp_path):
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["" : 18]> g (float[1, 3, 8, 8] x) => (float[1, 16] y)'
        "{ flat = Flatten(x) y = MatMul(flat, w) }"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((192, 16), np.float32), "w"))
    onnx.save(model, tmp_path / "m.onnx")
    inputs = [np.ones((1, 3, 8, 8), np.float32)]
    with OpenVino(
        load(str(tmp_path / "m.onnx"), None).graph, Target("openvino", "int8", "cpu", 1), ()
    ) as runner:
        runner.calibrate([inputs])
        runner.prepare(inputs)
        np.testing.assert_allclose(runner.run(inputs)["y"], 192, rtol=0.02)


def test_bench_times_the_plan_beside_fp32(frail, images):
    repair(frail, images, on="onnxruntime:int8", out="p.json")
    rows = samesight.bench(frail, images, on=["onnxruntime:fp32", "onnxruntime"], plan="p.json", runs=1).rows
    assert [row.runner for row in rows] == ["onnxruntime:fp32", "onnxruntime:int8"]
    assert rows[1].verdict.same


def test_the_verdict_is_on_images_that_neither_search_nor_calibration_saw(
    frail, images, monkeypatch, tmp_path
):
    calls = spying(monkeypatch)
    first = repair(frail, images, on="onnxruntime:int8")
    assert {(*sorted(keys), draft) for _, keys, draft in calls} == {
        (*range(0, 12, 2), True),
        (*range(12), False),
    }
    assert set(first.verdict.findings) == set(range(1, 12, 2))
    alone = repair(frail, images, on="onnxruntime:int8", calibration=images[::2])
    assert alone.plan.text() == first.plan.text()
    (tmp_path / "broken.png").write_text("no image")
    messy = repair(frail, [*images, shutil.copy(images[0], "copy.png"), "broken.png"], on="onnxruntime:int8")
    assert (messy.searched, len(messy.verdict.findings), messy.exit_status) == (6, 6, 0)
    assert "broken.png" in messy.notes[0]


@pytest.mark.parametrize("together", [False, True])
def test_a_mix_that_fails_on_the_unseen_images_or_on_all_is_not_written(
    frail, images, monkeypatch, tmp_path, together
):
    def spoil(verdict, draft):
        if draft or together:
            return verdict if draft else replace(verdict, status=Status.DIFFERENT)
        seen = verdict.candidate.by_image
        wrong = {key: Classes(seen[key].probabilities[::-1]) for key in range(1, 12, 2)}
        return replace(verdict, candidate=replace(verdict.candidate, by_image=seen | wrong))

    calls = spying(monkeypatch, spoil)
    found = repair(frail, images, on="onnxruntime:int8", out="p.json")
    first, second, third = (kept for kept, _, draft in calls if not draft)
    assert first < second < third
    assert (found.exit_status, found.plan, (tmp_path / "p.json").exists()) == (1, None, False)
    assert "No mix of" in str(found)
    assert "the last of 3 mixes" in str(found)
    assert found.verdict.same == ("on all the images together" in str(found)) == together


def test_an_interrupted_search_goes_on_where_it_stopped(frail, images, monkeypatch, tmp_path, caplog):
    def interrupt(verdict, draft):
        if len(calls) == 3:
            raise KeyboardInterrupt
        return verdict

    calls = spying(monkeypatch, interrupt)
    with pytest.raises(KeyboardInterrupt):
        repair(frail, images, on="onnxruntime:int8", out="p.json")
    assert not (tmp_path / "p.json").exists()
    with caplog.at_level(logging.INFO, "samesight"):
        found = repair(frail, images, on="onnxruntime:int8", out="p.json")
    assert (found.resumed, found.exit_status, calls[3]) == (2, 0, calls[2])
    assert "Trial 3 of about" in caplog.text
    assert repair(frail, images[:10], on="onnxruntime:int8").resumed == 0
    for journal in tmp_path.glob("cache/*/trials.json"):
        journal.write_text("[")
    afresh = repair(frail, images, on="onnxruntime:int8")
    assert (afresh.resumed, afresh.plan.text()) == (0, found.plan.text())


def test_the_budget_stops_the_search_and_each_repeat_brings_it_on(frail, images, seconds, tmp_path):
    first = repair(frail, images, on="onnxruntime:int8", out="p.json", budget=1)
    assert (first.trials, first.finished, first.exit_status, first.written) == (1, False, 2, ())
    assert "The budget ran out" in str(first)
    second = repair(frail, images, on="onnxruntime:int8", out="p.json", budget=1)
    assert (second.trials, second.resumed, second.finished, second.exit_status) == (2, 1, False, 0)
    last = repair(frail, images, on="onnxruntime:int8", out="p.json", budget=100)
    assert (last.resumed, last.finished) == (2, True)
    assert last.plan.kept < second.plan.kept


def test_the_saving_is_told_and_so_is_that_there_is_none(frail, images, seconds):
    found = repair(frail, images, on="onnxruntime:int8")
    kept = len(found.plan.kept)
    assert (found.fp32_s, found.lowered_s, found.mixed_s) == pytest.approx((1, 0.5, 0.5 + 0.05 * kept))
    assert f"keeps {100 - 10 * kept}% of the time" in str(found)
    seconds["kept"] = 0.5
    slow = repair(frail, images, on="onnxruntime:int8")
    assert (found.faster, slow.faster) == (True, False)
    assert "No mix that was found the same is faster than fp32" in str(slow)
    emulated = repair(write_classifier(frail), images, on="onnxruntime:fp16", device="cpu")
    assert (emulated.mixed_s, emulated.faster, emulated.saving_kept) == (0.5, False, None)
    assert "only emulates" in str(emulated)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"on": "onnxruntime"}, "names no precision"),
        ({"on": "onnxruntime:fp32"}, "names no precision"),
        ({"on": "nothing:int8"}, "unknown runner"),
        (
            {"on": "openvino:bf16"},
            "openvino runner cannot mix bf16 .* (Try --on tensorrt:bf16|Name the model)",
        ),
        ({"budget": 0}, "--budget is 0"),
        ({"budget": float("nan")}, "--budget is nan"),
        ({"out": "m.engine"}, "would be taken for a model"),
        ({"out": "frail.onnx"}, "would overwrite the model"),
        ({"out": "."}, "it is a folder"),
        ({"plan": "p.json"}, "follows none"),
        ({"images": "0.png"}, "has only one"),
    ],
)
def test_what_cannot_be_repaired_is_refused(frail, images, options, message):
    with pytest.raises(SamesightError, match=message):
        repair(frail, **{"images": images, "on": "onnxruntime:int8"} | options)


def test_a_model_with_nothing_to_lower_is_refused(frail, images, tmp_path):
    with pytest.raises(SamesightError, match="no convolution or matrix product"):
        repair(channel_classifier(tmp_path / "plain.onnx"), images, on="onnxruntime:fp16")
    samesight.convert(frail, out="half.onnx", precision="fp16")
    with pytest.raises(SamesightError, match="is in fp16 already"):
        repair("half.onnx", images, on="onnxruntime:fp16")


def test_a_plan_is_never_ignored_or_applied_to_another_model(frail, images, tmp_path):
    document = json.loads(repair(frail, images, on="onnxruntime:int8", out="p.json").plan.text())
    for command in (samesight.run, samesight.bench):
        with pytest.raises(SamesightError, match=r"p\.json is a plan for int8"):
            command(frail, images, on="onnxruntime:fp32", plan="p.json")
    with pytest.raises(SamesightError, match=r"p\.json is a plan for int8"):
        samesight.check(frail, images, on="onnxruntime:fp16", plan="p.json")
    with pytest.raises(SamesightError, match="cannot follow a plan"):
        samesight.convert(frail, out="m.tflite", plan="p.json")
    for layers, message in (
        (document["layers"] | {"other": "fp32"}, "names a layer 'other'"),
        ({"conv0": "int8"}, "leaves out this model's layer 'conv1'"),
    ):
        (tmp_path / "p.json").write_text(json.dumps(document | {"layers": layers}))
        with pytest.raises(SamesightError, match=message):
            samesight.run(frail, images, plan="p.json")
