"""`repair` to an int8 file that stands alone."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
import yaml
from onnxruntime.quantization import QuantType, quantize_static
from PIL import Image

import samesight
from samesight import SamesightError
from samesight.cli import main
from samesight.commands.repair import repair
from samesight.diagnosis.repair import int8_search
from samesight.diagnosis.repair.int8_trials import Int8Trials
from samesight.models.loading import load_model
from samesight.sides.conversion import Conversion
from testkit.seeded_onnx import SIDE, WIDTH, write_classifier
from testkit.toy_images import blotches, write_images
from testkit.toy_onnx import channel_classifier

CLEARLY_SLOWER = int8_search._CLEARLY_SLOWER
pytestmark = pytest.mark.usefixtures("own_folder")


@pytest.fixture(autouse=True)
def no_file_is_clearly_slower(monkeypatch):
    """These models are too small for their times to mean anything."""
    monkeypatch.setattr(int8_search, "_CLEARLY_SLOWER", math.inf)


@pytest.fixture
def images(tmp_path):
    return write_images(tmp_path, [(SIDE, SIDE)] * 24)


@pytest.fixture
def uneven(tmp_path):
    """One range for the whole input of `narrow` loses all but one of its channels."""
    return write_classifier(tmp_path / "uneven.onnx", outlier=3000)


@pytest.fixture
def frail(tmp_path):
    """The input of `copy` rides on a pattern that is taken off again after it, and that drowns it in any range."""
    model = onnx.load(write_classifier(tmp_path / "frail.onnx"))
    pattern = np.random.default_rng(0).uniform(0, 30_000, (WIDTH, SIDE, SIDE))
    for name, values in {"pattern": pattern, "identity": np.eye(WIDTH)[..., None, None]}.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
    [(place, narrow)] = [(at, x) for at, x in enumerate(model.graph.node) if x.output == ["narrow"]]
    steps = ["lifted = Add(low, pattern)", "copy = Conv(lifted, identity)", "lowered = Sub(copy, pattern)"]
    narrow.input[0] = "lowered"
    for step in reversed(steps):
        model.graph.node.insert(place, onnx.parser.parse_node(step))
    onnx.save(model, tmp_path / "frail.onnx")
    return tmp_path / "frail.onnx"


def judging(monkeypatch, change=lambda verdict, unseen: verdict):
    """The bytes and the images of each verdict."""
    calls, verdict = [], Int8Trials.verdict

    def spy(self, file, paths):
        calls.append((file.read_bytes(), set(paths)))
        return change(verdict(self, file, paths), paths == self.trials.unseen)

    monkeypatch.setattr(Int8Trials, "verdict", spy)
    return calls


@pytest.mark.thinned(2)
@pytest.mark.parametrize("runner", ["onnxruntime", "openvino"])
def test_unlike_channels_are_mended_with_no_layer_in_float(uneven, images, runner):
    assert samesight.check(uneven, images, on=f"{runner}:int8").status == "different"
    found = repair(uneven, images, on=f"{runner}:int8", out="small.onnx")
    assert (found.exit_status, found.plan, found.written) == (0, None, [Path("small.onnx")])
    assert (found.chosen.in_float, found.chosen.equalised) == (frozenset(), True)
    assert found.chosen.size == Path("small.onnx").stat().st_size < uneven.stat().st_size / 2
    assert samesight.check(uneven, images, against="small.onnx", on=runner).same


def test_the_layer_that_int8_breaks_is_computed_in_float_and_every_point_can_be_had(frail, images):
    found = repair(frail, images, on="openvino:int8", out="small.onnx", points="all")
    assert (found.exit_status, found.points[0].verdict.same) == (0, False)
    assert "copy" in found.chosen.in_float
    assert found.fp32_share < 0.2
    assert found.chosen.files[0].read_bytes() == Path("small.onnx").read_bytes()
    counts = [len(point.in_float) for point in found.points]
    assert counts == sorted(set(counts))
    assert counts[-1] == found.layers
    for number, point in enumerate(found.points, 1):
        assert point.size == Path(f"all/{number}/small.onnx").stat().st_size
        assert point.seconds > 0
        assert point.outcome in str(found)
    assert samesight.check(frail, images, against=found.points[-1].files[0], on="onnxruntime").same


def test_the_written_bytes_are_judged_on_images_that_made_no_part_of_them(uneven, images, monkeypatch):
    calls = judging(monkeypatch)
    found = repair(uneven, images, on="openvino:int8", out="small.onnx")
    assert calls[-1] == (Path("small.onnx").read_bytes(), set(range(1, 24, 2)))
    assert all(keys == set(range(0, 24, 2)) for _, keys in calls[:-1])
    assert set(found.verdict.findings) == set(range(1, 24, 2))
    repair(uneven, images, on="openvino:int8", out="alone.onnx", calibration=images[::2])
    repair(uneven, images, on="openvino:int8", out="fewer.onnx", calibration=images[::4])
    told = repair(uneven, images, on="openvino:int8", out="all.onnx", calibration=images)
    assert "Left out of --calibration: 12 images that the verdict is on." in str(told)
    small, alone, fewer, of_all = (Path(f"{x}.onnx").read_bytes() for x in ("small", "alone", "fewer", "all"))
    assert small == alone == of_all != fewer


def test_the_frames_of_one_scene_are_all_in_one_half(uneven, tmp_path, monkeypatch):
    frames, random = [tmp_path / f"{index}.png" for index in range(48)], np.random.default_rng(0)
    for index, path in enumerate(frames):
        noisy = np.array(blotches(SIDE, SIDE, index // 2)) ^ random.integers(0, 2, (SIDE, SIDE, 3), np.uint8)
        Image.fromarray(noisy).save(path)
    calls = judging(monkeypatch)
    repair(uneven, frames, on="openvino:int8", out="small.onnx")
    assert calls[-1][1] == {index for index in range(48) if index // 2 % 2}


@pytest.mark.thinned(2)
@pytest.mark.parametrize(("over", "status"), [(0.5, 2), (20, 1)])
def test_a_missed_budget_is_said_and_the_best_file_is_written(uneven, images, monkeypatch, over, status):
    losses = []

    def spoil(verdict, unseen):
        if not unseen:
            return verdict
        losses.append(2 + over + abs(len(losses) - 1))
        ends = {"estimate": losses[-1], "low": losses[-1] - 5, "high": losses[-1] + 5}
        return verdict.decided(loss=replace(verdict.loss, **ends))

    calls = judging(monkeypatch, spoil)
    found = repair(uneven, images, on="openvino:int8", out="small.onnx")
    judged = [content for content, keys in calls if 1 in keys]
    assert (found.exit_status, found.verdict.loss.estimate) == (status, 2 + over)
    assert 2 < found.attempts == len(judged) <= 4
    assert Path("small.onnx").read_bytes() == judged[1]
    assert str(found).startswith("No int8 file")


def test_a_file_that_is_the_same_in_each_half_only_is_not_the_same(uneven, images, monkeypatch):
    monkeypatch.setattr(Int8Trials, "on_all", lambda _, searched, unseen: unseen.decided(faults=["A bias."]))
    found = repair(uneven, images, on="openvino:int8", out="small.onnx")
    assert found.exit_status == 1
    assert "on all of them" in str(found)


def test_without_time_to_search_the_weights_alone_are_rounded(frail, images):
    found = repair(frail, images, on="openvino:int8", out="small.onnx", budget=1e-3)
    assert (found.exit_status, found.finished, len(found.points), found.fp32_share) == (0, False, 2, 1)
    for words in ("only its weights in int8", "no faster than fp32", "A larger --budget"):
        assert words in str(found)


@pytest.mark.thinned(3)
@pytest.mark.parametrize(
    ("seconds", "has_kernels", "words"),
    [
        ([4.0, 2, 4], True, "2.00x as fast"),
        ([4.0, 4.2, 4], True, "Row 2, with only the weights in int8, rounds less and is faster"),
        ([4.0, 6, 4], False, "Row 1 has int8 kernels too, which take 1.50 times as long"),
    ],
)
def test_int8_kernels_that_cost_time_are_given_up(uneven, images, monkeypatch, seconds, has_kernels, words):
    monkeypatch.setattr(int8_search, "_CLEARLY_SLOWER", CLEARLY_SLOWER)
    monkeypatch.setattr(Int8Trials, "seconds", lambda *_: seconds)
    calls = judging(monkeypatch)
    found = repair(uneven, images, on="openvino:int8", out="small.onnx")
    assert (found.exit_status, not found.chosen.in_float, words in str(found)) == (0, has_kernels, True)
    assert calls[-1][0] == Path("small.onnx").read_bytes()


def test_without_vnni_the_weights_of_int8_layers_have_seven_bits(uneven, images, monkeypatch):
    monkeypatch.setattr("samesight.base.hardware.int8_weight_bits", lambda: 7)
    found = repair(uneven, images, on="openvino:int8", out="small.onnx", points="all", budget=1e-3)
    assert "7 bits" in str(found)
    stored = map(onnx.numpy_helper.to_array, onnx.load("small.onnx").graph.initializer)
    assert max(np.abs(x).max() for x in stored if x.dtype == np.int8) == 63
    stored = map(onnx.numpy_helper.to_array, onnx.load(found.points[-1].files[0]).graph.initializer)
    assert max(np.abs(x).max() for x in stored if x.dtype == np.int8) == 127


def test_openvino_ir_is_written_with_the_metadata_that_ultralytics_reads(uneven, images, capsys):
    model, names = onnx.load(uneven), {index: f"class {index}" for index in range(10)}
    onnx.helper.set_model_props(model, {"names": str(names), "stride": "1", "task": "classify"})
    onnx.save(model, uneven)
    command = ["repair", str(uneven), *map(str, images), "--on", "openvino:int8", "--out", "ir/small.xml"]
    assert main(command) == 0
    assert "Wrote ir/small.xml, ir/small.bin, ir/metadata.yaml." in capsys.readouterr().out
    metadata = yaml.safe_load(Path("ir/metadata.yaml").read_text())
    assert metadata == {"names": names, "stride": 1, "task": "classify"}
    assert Path("ir/small.bin").stat().st_size < uneven.stat().st_size / 3
    with pytest.raises(SamesightError, match=r"metadata\.yaml is another model's"):
        repair(uneven, images, on="openvino:int8", out="ir/other.xml")


def test_an_ir_stores_the_weights_of_float_layers_in_int8_too(uneven, images):
    found = repair(uneven, images, on="openvino:int8", out="ir/small.xml", points="all", budget=1e-3)
    assert (found.points[-1].verdict.same, found.points[-1].fp32_share) == (True, 1)
    assert found.points[-1].files[1].stat().st_size < uneven.stat().st_size / 3
    assert Path("ir/small.xml").read_text().count("<dim>") < 20


def quantised_by_onnx_runtime(model, images, gain=1):
    loaded = load_model(model, None, None, {})
    inputs = Conversion(loaded, "fp32", images, None, 1).calibration_inputs()
    feeds = ({"image": gain * each[0]} for each in inputs)
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    quantize_static(
        model, "theirs.onnx", reader, per_channel=True, reduce_range=True, activation_type=QuantType.QUInt8
    )
    return Path("theirs.onnx")


def weights_of(path):
    return {x.raw_data for x in onnx.load(path).graph.initializer if len(x.dims) > 1}


@pytest.mark.parametrize(("gain", "mend"), [(1, "nothing changed"), (0.03, "ranges calibrated anew")])
def test_another_tools_file_is_mended_only_if_at_fault_and_keeps_its_weights(images, tmp_path, gain, mend):
    model = write_classifier(tmp_path / "m.onnx")
    theirs = quantised_by_onnx_runtime(model, images, gain)
    found = repair(model, images, on="onnxruntime:int8", against=theirs, out="mended.onnx")
    assert (found.exit_status, found.points[0].verdict.same) == (0, gain == 1)
    assert f"{mend} in the given int8 file" in str(found)
    assert weights_of("mended.onnx") == weights_of(theirs)
    with pytest.raises(SamesightError, match="would overwrite"):
        repair(model, images, on="onnxruntime:int8", against=theirs, out=theirs)


def test_a_file_is_judged_without_the_option_that_hides_saturation(images, tmp_path, monkeypatch):
    monkeypatch.setattr("samesight.base.hardware.cpu_has", lambda precision: precision == "fp32")
    model, opened, session = write_classifier(tmp_path / "m.onnx"), [], onnxruntime.InferenceSession

    def spy(source, options=None, *others, **named):
        with suppress(RuntimeError):
            opened.append((source, options and options.get_session_config_entry("session.x64quantprecision")))
        return session(source, options, *others, **named)

    monkeypatch.setattr(onnxruntime, "InferenceSession", spy)
    assert repair(model, images, on="onnxruntime:int8", out="small.onnx").verdict.same
    assert opened and not [source for source, _ in opened if isinstance(source, str)]


def test_a_file_that_no_mend_saves_is_made_afresh(uneven, images):
    theirs = quantised_by_onnx_runtime(uneven, images)
    found = repair(uneven, images, on="openvino:int8", against=theirs, out="small.onnx")
    assert (found.exit_status, found.points[0].verdict.same, found.chosen.mend) == (0, False, "")
    assert "quantised afresh" in str(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "m.xml"}, "which onnxruntime does not run"),
        ({"out": "m.xml", "on": "onnxruntime:fp16"}, "would be taken for a model"),
        ({"out": "p.json", "points": "all"}, "--points keeps int8 files"),
        ({"against": "m.tflite"}, "fixes an int8 .onnx"),
        ({"against": "uneven.onnx"}, "is not in int8"),
        ({"points": "."}, "holds files already"),
        ({"points": "0.png"}, "not a writable folder"),
    ],
)
def test_what_cannot_be_written_is_refused(uneven, images, options, message):
    with pytest.raises(SamesightError, match=message):
        repair(uneven, images, **{"on": "onnxruntime:int8", "out": "m.onnx"} | options)


def test_a_model_without_weights_is_refused(images, tmp_path):
    with pytest.raises(SamesightError, match=r"plain\.onnx: it has no convolution or matrix product"):
        repair(channel_classifier(tmp_path / "plain.onnx"), images, on="onnxruntime:int8", out="m.onnx")
