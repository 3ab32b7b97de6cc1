import json
import shutil
from pathlib import Path

import onnx
import pytest

import samesight
from samesight.base.errors import SamesightError
from samesight.gate.recording import Recording
from samesight.sides.subject import Subject
from testkit.toy_images import blotches, write_many
from testkit.toy_onnx import channel_classifier, channel_means, grid_detector, write_onnx

FOLDER = Path("recorded")


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    (tmp_path / "first").mkdir()
    monkeypatch.chdir(tmp_path / "first")
    grid_detector(Path("model.onnx"))
    write_many(Path("photos"), 6)


def recording(data=(), **settings):
    return Recording(FOLDER, Subject.of("model.onnx", "photos", None, None, settings, data), "make update")


def files():
    return {path.name: path.read_bytes() for path in FOLDER.iterdir()}


@pytest.mark.parametrize("write", [grid_detector, channel_classifier, channel_means])
def test_each_kind_of_result_is_recorded_once_and_passes_in_another_checkout(write, tmp_path, monkeypatch):
    write(Path("model.onnx"))
    assert recording().update()
    first = files()
    assert not any(str(tmp_path).encode() in content for content in first.values())
    monkeypatch.chdir(shutil.copytree(".", tmp_path / "second"))
    assert recording().check(on="openvino", device="cpu").same
    assert not recording().update()
    shutil.rmtree(FOLDER)
    assert recording().update()
    assert files() == first


def test_a_port_is_judged_without_loading_its_original(monkeypatch):
    channel_classifier(Path("model.onnx"))
    shutil.copy("model.onnx", "port.onnx")
    settings = {"channels": "bgr", "mean": "0.1,0.5,0.3", "size": "8x12"}
    recording(**settings).update()
    monkeypatch.delattr("samesight.gate.recording.load_model")
    assert recording(**settings).check(against="port.onnx", on="onnxruntime").same
    faulty = recording(**settings).check(against="port.onnx", against_set={"channels": "rgb"})
    assert faulty.exit_status == 1
    assert "channels=bgr" in str(faulty)


def test_a_fixed_size_is_shown_by_running_the_original_again_if_it_loads(monkeypatch):
    body = "{ sums = ReduceSum<keepdims = 0>(x, axes)  logits = Mul(sums, gain) }"
    constants = "<int64[2] axes = {2, 3}, float gain = {0.02}>"
    for name, size in (("model", "H, W"), ("port", "16, 16")):
        write_onnx(
            Path(f"{name}.onnx"), f"(float[1, 3, {size}] x) => (float[1, 3] logits) {constants} {body}"
        )
    gate = recording(size=24, resize="short-side")
    gate.update()
    [cause] = gate.check(against="port.onnx").causes
    assert (cause.id, cause.complete, "takes 16x16 only" in cause.text) == ("input_size", True, True)

    def missing(*_):
        raise SamesightError("torch is not installed.")

    monkeypatch.setattr("samesight.gate.recording.load_model", missing)
    verdict = gate.check(against="port.onnx")
    assert (verdict.exit_status, "for lack of the model: torch" in str(verdict)) == (1, True)


def test_a_dropout_that_the_runtime_leaves_out_does_not_pass():
    graph = """(float[1, 3, 16, 24] x) => (float[1, 3] logits) <float half = {{0.5}}, bool yes = {{1}}> {{
        means = ReduceMean<axes = [2, 3], keepdims = 0>(x)  kept = {}  logits = Neg(kept) }}"""
    for name, node in (("model", "Identity(means)"), ("port", "Dropout(means, half, yes)")):
        onnx.save(
            onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 13]> g ' + graph.format(node)),
            f"{name}.onnx",
        )
    recording(decoder="tensors").update()
    verdict = recording(decoder="tensors").check(against="port.onnx", on="onnxruntime")
    assert (verdict.exit_status, [cause.id for cause in verdict.causes]) == (1, ["training_mode"])


@pytest.mark.parametrize("count", [6, 40])
def test_dense_maps_are_gated_in_memory_or_from_the_disk(monkeypatch, count):
    monkeypatch.setattr("samesight.tasks.store._MOST_HELD", 100_000)
    monkeypatch.setattr("samesight.datasets.parts._MOST_BYTES", 100_000)
    shutil.rmtree("photos")
    write_many(Path("photos"), count)
    for name, body in (("model", "y = Identity(x)"), ("port", "y = Add(x, x)")):
        write_onnx(Path(f"{name}.onnx"), f"(float[1, 3, 24, 24] x) => (float[1, 3, 24, 24] y) {{ {body} }}")
    assert recording(decoder="image").update()
    assert not recording(decoder="image").update()
    assert recording(decoder="image").check(on="onnxruntime").same
    verdict = recording(decoder="image").check(against="port.onnx", on="onnxruntime")
    assert (verdict.exit_status, len(verdict.findings), verdict.causes[0].complete) == (1, count, True)


def test_a_device_s_results_are_compared_from_a_file():
    recording().update()
    for shift, status in ((0, 0), (3, 1)):
        samesight.run(grid_detector(Path("port.onnx"), shift), "photos", on="onnxruntime", out="device.json")
        assert recording().check(against="device.json").exit_status == status


def test_without_a_recording_the_command_is_named():
    with pytest.raises(SamesightError, match=r"no recording in recorded yet.*make update"):
        recording().check()


def test_a_changed_model_shows_what_it_now_sees_until_it_is_recorded():
    recording().update()
    grid_detector(Path("model.onnx"), shift=3)
    verdict = recording().check(on="onnxruntime")
    assert (verdict.exit_status, "stale: the model changed" in str(verdict)) == (1, True)
    assert recording().update()
    assert recording().check(on="onnxruntime").same


def test_an_old_port_does_not_pass_on_the_recording_of_an_old_model():
    recording().update()
    shutil.move("model.onnx", "port.onnx")
    grid_detector(Path("model.onnx"), shift=3)
    with pytest.raises(SamesightError, match="stale: the model changed"):
        recording().check(against="port.onnx")


def test_other_inputs_make_it_stale():
    Path("notes").write_text("one")
    recording("notes").update()
    with pytest.raises(SamesightError, match=r"the settings \(max_detections\) changed"):
        recording("notes", max_detections=99).check(on="onnxruntime")
    Path("notes").write_text("two")
    with pytest.raises(SamesightError, match="the data changed"):
        recording("notes").check(on="onnxruntime")
    blotches(24, 16, seed=99).save("photos/2.png")
    with pytest.raises(SamesightError, match=r"the images \(2\) changed"):
        recording("notes").check()


def test_a_bad_image_leaves_the_recording_as_it_was():
    recording().update()
    before = files()
    Path("photos/bad.png").touch()
    with pytest.raises(SamesightError, match=r"nothing was recorded.*bad\.png"):
        recording().update()
    assert files() == before


@pytest.mark.parametrize(
    ("name", "edit", "cause"),
    [
        ("inputs.json", lambda x: x | {"version": 2}, "Upgrade samesight"),
        ("inputs.json", lambda x: x | {"original": 3}, "inputs.json is damaged"),
        ("inputs.json", lambda x: x | {"fingerprint": {}}, "inputs.json is damaged"),
        ("results.json", lambda rows: rows[1:], "results.json was edited"),
    ],
)
def test_a_damaged_recording_is_refused_and_an_update_fixes_it(name, edit, cause):
    recording().update()
    before = files()
    (FOLDER / name).write_text(json.dumps(edit(json.loads(before[name]))))
    with pytest.raises(SamesightError, match=cause):
        recording().check()
    assert recording().update()
    assert files() == before


def test_other_line_ends_and_a_bom_change_nothing():
    recording().update()
    for name, content in files().items():
        (FOLDER / name).write_bytes(b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n"))
    assert recording().check(on="onnxruntime").same
