"""The loss by other views, on a detector of coloured squares whose errors any change of its input draws anew."""

import inspect
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import samesight
from samesight.benchmarks.published.average_precision import average_precision
from samesight.diagnosis.causes.reruns import Reruns
from samesight.diagnosis.views import VIEWS, View, with_loss_by_views
from samesight.inputs.images import find_images
from samesight.models.loading import load_model
from samesight.runners.base import Target
from samesight.sides.pipeline import Pipeline
from samesight.tasks.store import save_results
from testkit.toy_onnx import write_onnx

IMAGES, SETTINGS = 40, {"size": 96, "resize": "letterbox", "scale": 255}


@given(
    st.sampled_from(VIEWS), st.integers(60, 400), st.integers(60, 400), st.integers(1, 20), st.integers(1, 20)
)
def test_a_box_in_a_view_comes_back_to_its_place(view, width, height, left, top):
    image, box = Image.new("RGB", (width, height)), (left, top, left + 30, top + 20)
    image.paste((255, 255, 255), box)
    seen = view(image).convert("L").point(lambda level: 255 * (level > 160)).getbbox()
    np.testing.assert_allclose(view.restored(np.array([seen], float), image.size), [box], atol=1)


def finder(error, seed=0, only_corner=False):
    def decode(outputs):
        [[pixels]] = outputs.values()
        random, rows = np.random.default_rng([seed, zlib.crc32(pixels.tobytes())]), []
        for label, plane in enumerate(pixels):
            for down, across in ndimage.find_objects(ndimage.label(plane > 0.7)[0]):
                box = np.array([across.start, down.start, across.stop, down.stop], float)
                box += random.normal(0, error, 4) * (across.stop - across.start)
                if not only_corner or max(across.start, down.start) < 9:
                    rows.append([*box, random.uniform(0.6, 0.95), label])
        return np.array([*rows, [0, 0, 2, 2, 0.06, 0]])

    return decode


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The model, the photographs and their labels."""
    folder, random, labels = tmp_path_factory.mktemp("views"), np.random.default_rng(0), {}
    (folder / "photos").mkdir()
    for key in range(IMAGES):
        pixels, objects = (
            np.kron(random.integers(0, 150, (8, 8, 1)), np.ones((12, 12, 3))).astype(np.uint8),
            [],
        )
        for left, top in np.array([[3, 3], [3, 50], [50, 3], [50, 50]]) + random.integers(0, 10, (4, 2)):
            side, label = int(random.integers(24, 34)), int(random.integers(3))
            pixels[top : top + side, left : left + side] = 255 * np.eye(3)[label]
            objects.append({"bbox": [left, top, side, side], "label": label, "area": 1, "iscrowd": 0})
        Image.fromarray(pixels).save(folder / f"photos/{key}.png")
        labels[key] = {"objects": objects}
    graph = "(float[1, 3, 96, 96] x) => (float[1, 3, 96, 96] y) { y = Identity(x) }"
    return write_onnx(folder / "model.onnx", graph), folder / "photos", labels


def losses(made, tmp_path, reference, port):
    """By the labels, by `compare` and by `check`."""
    model, photos, labels = made
    sides = [
        samesight.run(model, photos, on="onnxruntime", decoder=each, **SETTINGS) for each in (reference, port)
    ]
    first, second = (average_precision(labels, {}, side)(np.ones(IMAGES)) for side in sides)
    save_results(samesight.Results(by_image=sides[1].by_image), tmp_path / "port.json")
    options = {"against": tmp_path / "port.json", "decoder": reference, "causes": False}
    return (
        100 * (1 - second / first),
        samesight.compare(*sides).loss,
        samesight.check(model, photos, **options, **SETTINGS),
    )


def test_a_port_that_errs_otherwise_and_no_more_loses_nothing(made, tmp_path):
    truth, from_results, verdict = losses(made, tmp_path, finder(0.06), finder(0.06, seed=1))
    assert abs(truth) < 5 < from_results.estimate
    assert verdict.loss.estimate == pytest.approx(0, abs=4)
    assert "in other views of 40 images" in str(verdict)


def test_the_views_are_kept_with_the_references_results(made, tmp_path, monkeypatch):
    model, photos, _ = made
    code, imports = tmp_path / "squares.py", "import zlib\nimport numpy as np\nfrom scipy import ndimage\n"
    code.write_text(f"{imports}{inspect.getsource(finder)}decode = finder(0.06)\n")
    monkeypatch.setattr("samesight.commands.black_boxes.examined", lambda verdict, *_: verdict)
    port = samesight.run(model, photos, on="onnxruntime", decoder=finder(0.06, seed=1), **SETTINGS)
    save_results(samesight.Results(by_image=port.by_image), tmp_path / "port.json")
    options = {"against": tmp_path / "port.json", "decoder": f"{code}:decode", "causes": False}
    first = samesight.check(model, photos, **options, **SETTINGS)
    monkeypatch.setattr(View, "__call__", lambda *_: pytest.fail("A view was run again."))
    second = samesight.check(model, photos, **options, **SETTINGS)
    assert "in other views of 40 images" in str(second)
    assert "for 40 of 40 images were kept" in str(second)
    assert second.loss == first.loss


def test_the_views_leave_the_search_its_runs_and_need_each_file(made):
    model, photos, _ = made
    paths = find_images(photos)
    port = samesight.run(model, photos, on="onnxruntime", decoder=finder(0.06, seed=1), **SETTINGS)
    loaded = load_model(model, None, None, {"decoder": finder(0.06), **SETTINGS})
    with Pipeline(loaded, Target("onnxruntime", "fp32", "cpu", 1)) as pipeline:
        verdict = samesight.compare(pipeline.record(paths), samesight.Results(by_image=port.by_image))
        reruns = Reruns(pipeline, paths)
        assert with_loss_by_views(verdict, reruns).loss != verdict.loss
        assert reruns.runs == 0
        assert with_loss_by_views(verdict, Reruns(pipeline, {})) is verdict


def test_a_port_that_errs_more_shows_its_loss(made, tmp_path):
    truth, _, verdict = losses(made, tmp_path, finder(0.04), finder(0.09, seed=1))
    assert truth > 20
    assert verdict.loss.estimate > truth / 2
    assert not verdict.same


def test_views_in_which_the_model_finds_other_things_are_not_used(made, tmp_path):
    _, from_results, verdict = losses(
        made, tmp_path, *(finder(0.06, seed, only_corner=True) for seed in (0, 1))
    )
    assert from_results.estimate > 2
    assert verdict.loss.estimate == pytest.approx(from_results.estimate)
    assert "other views" not in str(verdict)


def test_what_is_lost_outside_the_sample_counts(made, monkeypatch):
    model, photos, _ = made
    monkeypatch.setattr("samesight.diagnosis.views._MOST_SCENES", 25)
    sampled = np.random.default_rng(0).permutation(IMAGES)[:25]
    loaded, paths = load_model(model, None, None, {"decoder": finder(0.02), **SETTINGS}), find_images(photos)
    with Pipeline(loaded, Target("onnxruntime", "fp32", "cpu", 1)) as pipeline:
        reference = pipeline.record(paths)
        nothing = samesight.Detections([], [], [])
        port = {
            key: found if place in sampled else nothing
            for place, (key, found) in enumerate(reference.by_image.items())
        }
        first = samesight.compare(reference, samesight.Results(by_image=port))
        verdict = with_loss_by_views(first, Reruns(pipeline, paths))
    assert "other views of 25 images" in verdict.notes[-1]
    assert verdict.loss.estimate == pytest.approx(100 * 15 / IMAGES, abs=6)
