"""Causes in preprocessing, with small ONNX classifiers that see colour, place and detail."""

import json
import shlex

import numpy as np
import pytest
from PIL import ExifTags, Image

import samesight
from samesight.benchmarks.cause_scores import in_preprocessing
from samesight.cli import main
from testkit.toy_images import blotches
from testkit.toy_onnx import write_onnx

SIDE, CLASSES = 8, 12
IMAGENET = {"mean": "0.485,0.456,0.406", "std": "0.229,0.224,0.225"}
CPU = {"device": "cpu", "threads": 1}


def classifier(path, first="y = Identity(x)", last="logits = Identity(z)", image="float", width=CLASSES):
    """first: from the input x to y, before the weights. last: from z to the logits, after them."""
    weights = np.random.default_rng(0).normal(0, 0.15, 3 * SIDE * SIDE * CLASSES).round(3)
    constants = f"float[{3 * SIDE * SIDE}, {CLASSES}] w = {{{', '.join(map(str, weights))}}}"
    graph = f"""({image}[1, 3, {SIDE}, {SIDE}] x) => (float[1, {width}] logits)
    <{constants}, int64[3] back = {{2, 1, 0}}, float full = {{255}}, float half = {{0.5}},
     float[1, 1] none = {{-20}}> {{
        {first}
        flat = Flatten(y)
        z = MatMul(flat, w)
        {last}
    }}"""
    return write_onnx(path, graph)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return classifier(tmp_path_factory.mktemp("model") / "model.onnx")


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """With grain, which resize filters treat differently. Every third is stored on its side."""
    folder = tmp_path_factory.mktemp("images")
    for key in range(12):
        smooth = np.asarray(blotches(40 + 2 * key, 30, key))
        grainy = smooth + np.random.default_rng(key).normal(0, 30, smooth.shape)
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 1 if key % 3 else 6
        Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(folder / f"{key}.png", exif=exif)
    return sorted(folder.iterdir())


def ids(verdict):
    return [cause.id for cause in verdict.causes]


SWAP = "y = Gather<axis = 1>(x, back)"


@pytest.mark.parametrize(
    ("first", "settings", "expected"),
    [
        (SWAP, {}, {"channel_order"}),
        (SWAP, IMAGENET, {"channel_order"}),
        ("y = Div(x, full)", {}, {"value_range"}),
        ("t = Mul(x, half) y = Add(t, half)", {}, {"value_range"}),
        ("t = Div(x, full) y = Gather<axis = 1>(t, back)", {}, {"value_range", "channel_order"}),
    ],
)
def test_the_printed_flags_fix_a_port_that_expects_another_input(
    tmp_path, capsys, model, images, first, settings, expected
):
    port, report = classifier(tmp_path / "port.onnx", first), tmp_path / "report.json"
    flags = [f"--{key}={value}" for key, value in settings.items()]
    command = ["explain", str(model), *map(str, images), "--against", str(port), *flags, "--quiet"]
    assert main([*command, "--json", str(report)]) == 1
    assert {cause["id"] for cause in json.loads(report.read_text())["causes"]} == expected
    printed = [line.split("Add: ")[1] for line in capsys.readouterr().out.splitlines() if "Add: " in line]
    assert main([*command, *shlex.split(" ".join(printed))]) == 0


def test_a_setting_that_the_port_got_wrongly_is_put_back(model, images):
    verdict = samesight.check(model, images, against=model, against_set={"mean": 0.4, "std": 0.3}, **IMAGENET)
    [cause] = verdict.causes
    assert (cause.id, cause.before < 0.2, cause.after) == ("normalisation", True, 1)
    assert cause.flags == (
        "--against-set",
        "mean=0.485,0.456,0.406",
        "--against-set",
        "std=0.229,0.224,0.225",
    )


def test_a_port_of_bytes_with_another_zero_point(tmp_path, model, images):
    port = classifier(tmp_path / "port.onnx", "t = Cast<to = 1>(x) y = Div(t, full)", image="int8")
    signed = {"scale": 1, "mean": 128, "std": 255}
    assert samesight.check(model, images, against=port, **signed).same
    [cause] = samesight.check(model, images, against=port, against_set={"mean": 0}, **signed).causes
    assert (cause.id, cause.flags) == ("input_quantisation", ("--against-set", "mean=128"))


def test_faults_before_and_after_the_model_are_both_found(tmp_path, model, images):
    port = classifier(tmp_path / "port.onnx", last="logits = Concat<axis = 1>(none, z)", width=CLASSES + 1)
    verdict = samesight.check(model, images, against=port, against_set={"filter": "box"})
    assert set(ids(verdict)) == {"resize_filter", "class_offset"}


def test_recorded_results_are_explained_by_giving_the_reference_their_fault(tmp_path, model, images):
    wrong = {
        "BGR": (("channel_order",), {"channels": "bgr"}),
        "-1 to 1": (("value_range",), {"mean": 0.5, "std": 0.5}),
        "ImageNet's": (("normalisation",), IMAGENET),
        "nearest": (("resize_filter",), {"filter": "nearest"}),
        "letterbox": (("resize_mode",), {"resize": "letterbox"}),
        "odd": ((), {"mean": "0.9,0.1,0.4", "std": "0.3,2,0.7"}),
    }
    attempts = list(in_preprocessing(model, images, wrong, tmp_path, **CPU))
    assert [each.named for each in attempts] == [expected for expected, _ in wrong.values()]
    assert all(each.different for each in attempts)


def test_a_port_that_ignores_exif(tmp_path, model, images):
    for path in images:
        Image.fromarray(np.asarray(Image.open(path))).save(tmp_path / path.name)
    samesight.run(model, tmp_path, out=tmp_path / "port.json", on="onnxruntime")
    [cause] = samesight.explain(model, images, against=tmp_path / "port.json").causes
    assert (cause.id, cause.after) == ("exif_rotation", 1)
    assert cause.before == pytest.approx(2 / 3)


def test_a_port_that_reshapes_where_it_should_transpose(tmp_path, model, images):
    port = classifier(tmp_path / "port.onnx", "y = Transpose<perm = [0, 2, 3, 1]>(x)")
    assert ids(samesight.check(model, images, against=port)) == ["input_layout"]


def test_a_fault_inside_the_model_has_no_cause(tmp_path, model, images):
    verdict = samesight.check(
        model, images, against=classifier(tmp_path / "port.onnx", "y = Sin(x)"), **IMAGENET
    )
    assert (verdict.status, verdict.causes) == ("different", ())
    assert verdict.clues[-1] == "None of the usual changes to preprocessing fixes it."


def test_a_sound_port_has_none_and_the_search_can_be_left_out(model, images):
    assert not samesight.check(model, images, against=model).clues
    verdict = samesight.check(model, images, against=model, against_set={"channels": "bgr"}, causes=False)
    assert (verdict.status, verdict.causes, verdict.clues) == ("different", (), ())


def test_recorded_results_take_no_runner(tmp_path, model, images):
    (tmp_path / "port.json").write_text("[]")
    with pytest.raises(samesight.SamesightError, match="cannot be run"):
        samesight.check(model, images, against=tmp_path / "port.json", on="onnxruntime")
