"""Published models of each quantity but depth, from their files to the verdict."""

import numpy as np
import pytest

import samesight
from samesight.tasks.dense.result import DenseMap

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
UPSCALER = "super-resolution/super_resolution.onnx", {"decoder": "image", "channels": "gray"}
TEXT = (
    "ppocr/text_detection_en_ppocrv3_2023may.onnx",
    {"decoder": "matte", "resize": "short-side", "size": 320, "multiple": 32, **IMAGENET},
)


@pytest.fixture
def photos(public_data):
    return sorted((public_data / "zoo/photos").iterdir())


@pytest.mark.parametrize(
    ("model", "count", "metric"), [(UPSCALER, 3, "SSIM"), (TEXT, 16, "IoU")], ids=["image", "text"]
)
def test_half_precision_is_the_same(public_data, photos, model, count, metric):
    path, settings = model
    verdict = samesight.check(
        public_data / "zoo" / path, photos[:count], on="onnxruntime:fp16", threads=1, **settings
    )
    assert verdict.same, verdict
    assert (verdict.loss.metric, verdict.loss.estimate) == (metric, pytest.approx(0, abs=2))


def test_a_matte_may_waver_at_its_edges_but_not_be_inverted(public_data, photos):
    model = public_data / "zoo/mediapipe/selfie_segmentation.tflite"
    reference = samesight.run(model, photos[:24], decoder="matte", threads=1)
    assert {result.values.shape for result in reference.by_image.values()} == {(256, 256)}

    def changed(change):
        return {key: DenseMap(change(own.values), "matte") for key, own in reference.by_image.items()}

    def wavering(matte):
        noise = np.random.default_rng(0).normal(0, 0.25, matte.shape)
        return matte + noise * matte * (1 - matte) * (np.hypot(*np.gradient(matte)) > 0.03)

    assert samesight.compare(reference, changed(wavering), precision="fp16").same
    assert [cause.id for cause in samesight.compare(reference, changed(lambda x: 1 - x)).causes] == [
        "map_inverted"
    ]
