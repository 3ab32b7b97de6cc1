from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import samesight
from samesight import SamesightError
from samesight.cli import main
from samesight.runners.onnx_runtime import OnnxRuntime
from samesight.runners.open_vino import OpenVino
from samesight.sides.slots import Slots
from testkit.toy_images import write_images, write_many
from testkit.toy_onnx import write_onnx


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_many(Path("photos"), 22)


def model(name, batch, gains=(1,), last="Identity(scaled)", side=8):
    graph = f"""(float[{batch}, 3, {side}, {side}] x) => (float[?, ?, ?, ?] y, float[?, ?, ?, ?] z)
        <float[{len(gains)}, 1, 1, 1] gains = {{{str(list(gains))[1:-1]}}}, int64[1] first = {{0}}> {{
        scaled = Mul(x, gains)
        y = {last}
        z = Neg(y)
    }}"""
    return write_onnx(Path(name), graph)


@pytest.mark.parametrize(("fixed", "batch"), [("N", 4), (4, None), (4, 4)])
@pytest.mark.parametrize(("on", "streams"), [("onnxruntime", 1), ("openvino", 2)])
def test_different_images_share_a_batch_and_each_gets_its_own_result(fixed, batch, on, streams, monkeypatch):
    distinct, runner = [], {"onnxruntime": OnnxRuntime, "openvino": OpenVino}[on]
    Path("photos/5.png").write_bytes(b"")
    alone = samesight.run(model("one.onnx", 1), "photos", on="onnxruntime")

    def run(self, inputs, real=runner.run):
        distinct.append(len(np.unique(inputs[0], axis=0)))
        return real(self, inputs)

    monkeypatch.setattr(runner, "run", run)
    options = {"on": on, "streams": streams, "threads": 2, "batch": batch}
    samesight.run(model("many.onnx", fixed), "photos", out="many.json", **options)
    together = samesight.load_results("many.json")
    assert (distinct.count(4), list(together.failures)) == (4, [5])
    assert {info.slot for info in together.images.values()} == {0, 1, 2, 3}
    for key, result in alone.by_image.items():
        np.testing.assert_array_equal(together.by_image[key].arrays["y"], result.arrays["y"])


@pytest.mark.parametrize(("gains", "slots"), [((1, 0, 0, 0), [1, 2, 3]), ((0, 1, 1, 1), [0])])
def test_an_export_that_leaves_slots_empty_is_different_and_they_are_named(gains, slots):
    verdict = samesight.check(model("one.onnx", 1), "photos", against=model("four.onnx", 4, gains))
    assert verdict.exit_status == 1
    assert [(cause.id, cause.details) for cause in verdict.causes] == [("batch_slots", {"slots": slots})]


@pytest.mark.parametrize("gains", [(1, 0, 0, 0), (0, 1, 1, 1), (1, 1, 1, 0)])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_with_fewer_images_than_slots_it_is_never_the_same(gains, count, capsys):
    images = [f"photos/{index}.png" for index in range(count)]
    status = main(
        ["check", str(model("one.onnx", 1)), *images, "--against", str(model("four.onnx", 4, gains))]
    )
    assert (status != 0, "slot" in "".join(capsys.readouterr())) == (True, True)


def test_a_model_that_mixes_its_images_has_no_fault_alone_and_is_different_in_a_batch():
    mixing = model("mixing.onnx", "N", last="Softmax<axis = 0>(scaled)")
    assert not samesight.check(mixing, "photos", on="onnxruntime").faults
    assert samesight.check(mixing, "photos", on="onnxruntime", batch=2).exit_status == 1


def test_outputs_without_a_row_for_each_image_are_not_shared_out():
    with pytest.raises(
        SamesightError, match=r"Not every output of free\.onnx has a row .* Leave out --batch"
    ):
        samesight.run(model("free.onnx", "N", last="ReduceMax(scaled, first)"), "photos", batch=2)
    fixed = model("fixed.onnx", 4, last="ReduceMax(scaled, first)")
    verdict = samesight.check(model("one.onnx", 1), "photos", against=fixed)
    assert (verdict.same, "its slots were not judged apart" in str(verdict)) == (True, True)


def test_images_of_other_sizes_go_into_other_batches():
    Path("sized").mkdir()
    write_images(Path("sized"), [(8, 8), (9, 7), (8, 8), (8, 8), (5, 5)])
    verdict = samesight.check(model("free.onnx", "N", side="?"), "sized", on="onnxruntime", batch=3)
    assert (verdict.same, verdict.candidate.images[2].slot) == (True, 1)


@pytest.mark.parametrize(("batch", "words"), [(2, "takes a batch of 4 only"), (0, "--batch is 0")])
def test_a_batch_that_cannot_be_run_is_refused(batch, words):
    with pytest.raises(SamesightError, match=words):
        samesight.run(model("four.onnx", 4), "photos", batch=batch)


@given(st.integers(2, 12))
def test_a_list_with_an_entry_for_each_image_is_shared_out_by_its_index(slots):
    outputs = {
        f"output{slot}.{name}": np.full(slot, slot) for slot in range(slots) for name in ("boxes", "scores")
    }
    found = [
        {name: list(values) for name, values in own.items()}
        for own in Slots(slots, *[{name: np.ones(3) for name in outputs}] * 2).split(outputs)
    ]
    assert found == [dict.fromkeys(("boxes", "scores"), [slot] * slot) for slot in range(slots)]


def test_anchors_that_number_as_many_as_the_slots_go_to_each():
    def anchored(name, batch):
        graph = f"(float[{batch}, 3, 8, 8] x) => (float[?, 3, 8, 8] y, float[2, 2] z) <float[2, 2] a = {{1, 2, 3, 4}}>"
        return write_onnx(Path(name), graph + "{ y = Neg(x) z = Identity(a) }")

    verdict = samesight.check(anchored("one.onnx", 1), "photos", against=anchored("two.onnx", 2))
    assert (verdict.same, verdict.candidate.images[1].slot) == (True, 1)


def test_an_output_that_runs_the_images_together_is_never_given_to_each():
    graph = "(float[N, 3, 8, 8] x) => (float[N, 3, 8, 8] y, float[?, 8] z) { y = Neg(x) z = Flatten<axis = 3>(x) }"
    with pytest.raises(SamesightError, match="Leave out --batch"):
        samesight.run(write_onnx(Path("flat.onnx"), graph), "photos", batch=2)


def test_a_list_of_feature_levels_is_no_list_of_images():
    levels = {"output0.a": np.ones((2, 3)), "output1.a": np.zeros((2, 3))}
    assert [list(own) for own in Slots(2, levels, levels).split(levels)] == [list(levels)] * 2
