"""Real weights on real photographs, against transformers' own pipelines."""

from importlib.resources import files

import numpy as np
import pytest
import transformers
from PIL import Image

import samesight


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """A cat lying wide and a cup turned upright."""
    folder = tmp_path_factory.mktemp("photos")
    data = files("skimage") / "data"
    Image.open(data / "chelsea.png").save(folder / "0.png")
    Image.open(data / "coffee.png").crop((130, 0, 460, 400)).save(folder / "1.png")
    return [str(folder / "0.png"), str(folder / "1.png")]


@pytest.mark.manual
def test_detr_finds_what_its_pipeline_finds(detr_dir, photos):
    results = samesight.run(detr_dir, photos, on="torch", device="cpu")
    pipeline = transformers.pipeline("object-detection", str(detr_dir), device="cpu")
    for key, thing in enumerate(["cat", "cup"]):
        theirs = sorted(pipeline(photos[key], threshold=0.5), key=lambda row: -row["score"])
        found = results.by_image[key]
        sure = found.scores > 0.5
        names = [results.labels[label] for label in found.classes[sure]]
        assert thing in names
        assert names == [row["label"] for row in theirs]
        np.testing.assert_allclose(found.scores[sure], [row["score"] for row in theirs], atol=0.01)
        # The pipeline cuts its boxes down to whole pixels.
        np.testing.assert_allclose(
            found.boxes[sure], [list(row["box"].values()) for row in theirs], atol=1.25
        )


def test_resnet_ranks_as_its_pipeline_does(resnet_dir, photos):
    results = samesight.run(resnet_dir, photos, on="torch", device="cpu")
    pipeline = transformers.pipeline("image-classification", str(resnet_dir), device="cpu")
    for key, thing in enumerate(["cat", "espresso"]):
        theirs, ours = pipeline(photos[key], top_k=2), results.by_image[key].top(2)
        assert thing in results.labels[ours[0][0]]
        assert [results.labels[label] for label, _ in ours] == [row["label"] for row in theirs]
        np.testing.assert_allclose([score for _, score in ours], [row["score"] for row in theirs], atol=0.01)


@pytest.mark.manual
@pytest.mark.parametrize("on", ["onnxruntime", "onnxruntime:fp16", "openvino", "compiled", "compiled:bf16"])
@pytest.mark.parametrize("model", ["detr_dir", "resnet_dir"])
def test_a_runner_sees_the_same(request, photos, model, on):
    verdict = samesight.check(request.getfixturevalue(model), photos, on=on, device="cpu")
    assert verdict.same, str(verdict)
