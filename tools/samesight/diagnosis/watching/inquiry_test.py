"""Programs around a toy YOLO: some whose tensors can be seen, and some that can only be run."""

import json
import os
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageFilter

import samesight
from samesight.inputs.filters import resized
from samesight.inputs.settings import Size
from samesight.reports.document import overview
from samesight.testing.letterbox_app import SETTINGS, SIDE, SIZES, detect, video_range, with_models
from samesight.testing.toy_programs import PYTHON
from testkit.toy_images import write_images

SMOOTHING = """
import json, pathlib, sys, numpy as np, onnxruntime
from PIL import Image
from samesight.testing.letterbox_app import detect

session, seen = onnxruntime.InferenceSession(sys.argv[1]), []
smoothed = lambda rows: seen.append(rows) or np.mean(seen[-3:], axis=0)
paths = sorted(pathlib.Path(sys.argv[2]).iterdir(), key=lambda path: int(path.stem))
json.dump({x.name: list(detect(session, Image.open(x), table=smoothed)) for x in paths}, open(sys.argv[3], "w"))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return with_models(tmp_path_factory.mktemp("program"))


def program(folder, port="model.onnx", hidden=False, **faults):
    session = onnxruntime.InferenceSession(folder / port)
    # A method that was bound before the hooks came is out of their reach.
    network = SimpleNamespace(run=session.run) if hidden else session
    return lambda pil: list(detect(network, pil, **faults))


def check(folder, options=None, **faults):
    against = program(folder, **faults)
    return samesight.check(
        folder / "model.onnx", folder / "photos", against=against, **SETTINGS, **options or {}
    )


def found(verdict):
    return verdict.status, sorted(cause.id for cause in verdict.causes), list(verdict.parts)


def bgr_bytes(values):
    return values[:, ::-1] * 255


def vignette(image):
    shade = np.hypot(*np.meshgrid(*(np.linspace(-1, 1, side) for side in image.size)))
    return Image.fromarray((np.asarray(image) * (1 - 0.5 * shade[..., None])).astype(np.uint8))


def reordered(rows):
    return np.column_stack([rows[:, :5], np.where(rows[:, :1] > 0.5, rows[:, :4:-1], rows[:, 5:] * 0.8)])


@pytest.mark.parametrize("port", ["model.onnx", "quantised.onnx"])
def test_a_sound_program_is_the_same(folder, port):
    verdict = check(folder, port=port)
    assert (*found(verdict), verdict.clues) == ("same", [], [], ())


def test_many_faults_are_each_named(folder):
    verdict = check(
        folder,
        picture=video_range,
        pad=(9, 200, 70),
        share=0,
        tensor=lambda x: x[:, ::-1].copy(),
        slips=["from 1"],
    )
    assert found(verdict) == (
        "different",
        ["channel_order", "class_offset", "pad_position", "pad_value", "yuv_range"],
        [],
    )
    assert all(cause.complete for cause in verdict.causes)
    assert "pads with 9,200,70; the model expects 114" in str(verdict)


def test_a_slight_fault_under_a_quantisers_noise_is_seen_and_can_be_accepted(folder):
    faulty = partial(check, folder, port="quantised.onnx", pad=(106,) * 3)
    assert found(faulty()) == ("different", ["pad_value"], [])
    assert found(faulty(options={"causes": False})) == ("different", [], [])
    assert faulty(options={"accept": ["pad_value"]}).same
    assert not faulty(options={"accept": ["pad_value"]}, table=reordered).same


def test_preprocessing_that_is_built_into_the_port_is_no_fault(folder):
    port = partial(check, folder, port="takes_bgr_bytes.onnx")
    assert found(port(tensor=bgr_bytes)) == ("same", [], [])
    assert found(port(tensor=bgr_bytes, pad=(0, 0, 0))) == ("different", ["pad_value"], [])
    assert found(port(tensor=lambda x: x * 255)) == ("different", ["channel_order"], [])


@pytest.mark.parametrize(
    ("fault", "part"),
    [
        ({"picture": vignette}, "input"),
        ({"port": "damaged.onnx"}, "network"),
        ({"table": reordered}, "output"),
    ],
)
def test_a_fault_of_no_known_kind_gets_its_part(folder, fault, part):
    # The damage could be int8's noise, and its loss is too near the budget to decide.
    verdict = check(folder, options={"precision": "fp32"} if part == "network" else None, **fault)
    assert found(verdict) == ("different", [], [part])
    assert f"The fault is in the {part}" in str(verdict)
    assert json.loads(json.dumps(overview(verdict)))["parts"].keys() == {part}
    assert {each.seen for each in verdict.inputs.values()} == ({True} if part == "input" else set())


def test_a_fault_of_the_input_keeps_both_tensors_and_the_results_without_it(folder):
    verdict = check(folder, tensor=bgr_bytes)
    assert len(verdict.causes) == 2
    for cause in verdict.causes:
        assert (cause.undone.counts["differs"], cause.undone.counts["agrees"] > 0) == (0, True)
        assert [(x.fed.high > 100, x.expected.high <= 1) for x in cause.inputs.values()] == [(True, True)] * 2


def test_an_input_that_nothing_explains_is_not_the_same_under_noise(folder):
    def noisy(values):
        return values + np.random.default_rng(0).normal(0, 0.03, values.shape).astype(np.float32)

    def rounded(rows):
        return rows + np.random.default_rng(0).normal(0, 0.01, rows.shape) * [0, 0, 0, 0, 1, 1, 1, 1]

    assert check(folder, table=rounded).same
    verdict = check(folder, tensor=noisy, table=rounded)
    assert (verdict.status, "levels from any usual" in str(verdict)) == ("could not tell", True)


def test_an_expectation_that_was_only_assumed_is_said_to_be(folder):
    assert "by our assumption" in check(folder, tensor=lambda x: x * 255).causes[0].text
    assert "assumption" not in check(folder, tensor=lambda x: x * 255, options={"scale": 255}).causes[0].text


def test_results_of_a_turned_image_are_no_second_fault(folder):
    verdict = check(folder, tensor=lambda x: x.swapaxes(2, 3).copy())
    assert found(verdict) == ("different", ["image_rotation"], [])


def test_a_known_fault_does_not_cover_another(folder):
    verdict = check(folder, port="damaged.onnx", pad=(0, 0, 0))
    assert found(verdict) == ("different", ["pad_value"], ["network"])
    assert not verdict.causes[0].complete


def test_a_fault_of_the_decoding_is_put_where_that_is_done(folder):
    exported = check(folder, port="other_anchors.onnx")
    assert (found(exported), "1.3 times" in str(exported)) == (("different", [], ["network"]), True)
    for port in ("model.onnx", "quantised.onnx"):
        own = check(folder, port=port, table=lambda rows: rows * [1, 1, 1.3, 1.3, 1, 1, 1, 1])
        assert found(own) == ("different", ["box_scale"], [])
        assert "The fault is in the output code. " in str(own)


def test_an_export_that_was_not_seen_is_not_cleared(folder):
    verdict = check(folder, port="other_anchors.onnx", hidden=True)
    assert found(verdict) == ("different", ["box_scale"], [])
    assert "The fault is in the output code or the export's last layers. " in str(verdict)


def test_a_program_that_never_finds_anything_gets_no_part_from_made_images(folder):
    assert found(check(folder, hidden=True, table=lambda rows: rows * 0)) == ("different", [], [])


def odd_resizing(image):
    return image if image.size == (SIDE, SIDE) else image.filter(ImageFilter.MaxFilter(15))


@pytest.mark.thinned(3)
@pytest.mark.parametrize(
    ("fault", "part", "words"),
    [
        ({"tensor": lambda x: x[:, [1, 2, 0]]}, "input", "agrees on gray images"),
        ({"picture": odd_resizing}, "input", "already have the input's size"),
        ({"picture": odd_resizing, "tensor": lambda x: 2 * x - 1}, "input", "values from -1 to 1"),
    ],
)
def test_without_tensors_the_part_is_found_by_made_images(folder, fault, part, words):
    verdict = check(folder, hidden=True, options={"precision": "fp32"}, **fault)
    assert found(verdict) == ("different", [], [part])
    assert words in verdict.parts[part]


def test_equal_best_scores_do_not_clear_the_last_layers_of_an_unknown_model(folder):
    verdict = check(folder, hidden=True, table=lambda x: x + np.sin(40 * x[:, 1:2]) * np.eye(8)[0] / 20)
    assert (found(verdict), verdict.may_be_exported) == (("different", [], ["output"]), True)
    assert "The fault is in the output code or the export's last layers. In " in str(verdict)


def test_scores_that_went_to_other_boxes_show_the_output_code(folder):
    def misplaced(rows):
        weaker = rows[:, 4] * rows[:, 5:].max(axis=1) < np.max(rows[:, 4] * rows[:, 5:].max(axis=1))
        return np.column_stack([rows[::-1, :4] * 0.9, rows[:, 4:]])[weaker]

    verdict = check(folder, hidden=True, table=misplaced)
    assert found(verdict) == ("different", [], ["output"])
    assert "its scores are among the reference's before NMS" in verdict.parts["output"]


def test_a_file_in_float_that_was_seen_to_run_leaves_no_room_for_int8(folder):
    assert found(check(folder, port="damaged.onnx")) == ("different", [], ["network"])


@pytest.mark.parametrize("hidden", [False, True])
def test_a_fault_that_comes_and_goes_is_not_put_on_the_images(folder, hidden):
    calls = iter(range(10**6))
    verdict = check(folder, hidden=hidden, tensor=lambda x: x if next(calls) % 5 > 1 else 1 - x)
    assert found(verdict) == ("different", [], [] if hidden else ["input"])
    assert "from run to run" in str(verdict)


@pytest.mark.parametrize("hidden", [False, True])
def test_outputs_that_are_smoothed_over_frames_are_no_fault_of_the_input(folder, tmp_path, hidden):
    (tmp_path / "app.py").write_text(SMOOTHING)
    flags = "env -u SAMESIGHT_TENSORS " * hidden
    against = f"cmd:{flags}{PYTHON} {tmp_path}/app.py {folder}/model.onnx {{images}} {{out}}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", os.pathsep.join(map(os.path.abspath, sys.path)))
        verdict = samesight.check(folder / "model.onnx", folder / "photos", against=against, **SETTINGS)
    assert (verdict.status, list(verdict.parts)) == ("different", [] if hidden else ["output"])
    assert ("one image at a time" in str(verdict)) == hidden


def test_an_output_that_is_copied_in_part_is_named(folder):
    verdict = check(folder, hidden=True, table=lambda x: x * (np.arange(64) < 32)[:, None])
    assert found(verdict) == ("different", ["output_truncated"], [])


def test_a_geometry_that_no_rule_gives_is_said_as_it_was_seen(folder):
    verdict = check(folder, share=0.2)
    assert found(verdict) == ("different", [], ["input"])
    assert "128x60 as 64x30 at (0, 6) of 64x64; the model expects 64x30 at (0, 17)" in verdict.parts["input"]


def test_without_tensors_a_fault_of_the_network_is_not_put_elsewhere(folder):
    assert found(check(folder, hidden=True, port="damaged.onnx", options={"precision": "fp32"})) == (
        "different",
        [],
        [],
    )


@pytest.mark.thinned(3)
@pytest.mark.parametrize(
    ("faults", "expected"),
    [
        ({}, ("same", [], [])),
        ({"port": "takes_bgr_bytes.onnx", "tensor": bgr_bytes}, ("same", [], [])),
        ({"pad": (0, 0, 0), "share": 0}, ("different", ["pad_position", "pad_value"], [])),
        ({"tensor": lambda x: x[:, ::-1].copy()}, ("different", ["channel_order"], [])),
        ({"port": "damaged.onnx"}, ("different", [], ["network"])),
        ({"table": reordered}, ("different", [], ["output"])),
        ({"picture": vignette, "port": "damaged.onnx"}, ("different", [], ["input"])),
    ],
)
def test_two_programs_are_compared_by_their_tensors(folder, faults, expected):
    verdict = samesight.check(
        program(folder), folder / "photos", against=program(folder, **faults), precision="fp32"
    )
    assert found(verdict) == expected


def test_another_librarys_bilinear_filter_is_a_fault_only_where_one_is_stated_and_hides_no_other(
    folder, tmp_path
):
    for path in write_images(tmp_path, [(3 * width, 3 * height) for width, height in SIZES]):
        pixels = np.asarray(Image.open(path))
        grain = np.random.default_rng(int(path.stem)).normal(0, 12, pixels.shape)
        Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(path)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    unstated = {key: value for key, value in SETTINGS.items() if key != "filter"}

    def check(settings, **faults):
        def app(pil):
            pil.resize = lambda size, _: resized(pil, Size(*size), "opencv-linear")
            return list(detect(session, pil, **faults))

        return found(samesight.check(folder / "model.onnx", tmp_path, against=app, **settings))

    assert check(SETTINGS) == ("different", ["resize_filter"], [])
    assert check(unstated) == ("same", [], [])
    assert check(unstated, table=lambda rows: rows + np.eye(8)[0] / 400) == ("different", ["box_shift"], [])
