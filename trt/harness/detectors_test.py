"""DETR and Mask R-CNN as fp16 engines with no plugin, for a range of image sizes."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from PIL import Image

import samesight
from detectors import export_onnx
from detectors.benchmarks.trained import trained
from detectors.config.schema import BLOCKS
from detectors.fixtures.seeded import SMALL, picture, seeded_model
from samesight.plugin.onnx import Recipe, cpu_session
from samesight.plugin.vision import photographs
from trt.graphs.preparing import for_tensorrt

_NEEDING_PLUGINS = {"NonMaxSuppression", "NonZero", "RoiAlign"}
_LEGACY = {"aligned": False, "sampling_ratio": 2}


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """Its box head pools in Detectron2's way, and its mask head in the older one."""
    path = tmp_path_factory.mktemp("export") / "detector.onnx"
    with torch.no_grad(), pytest.MonkeyPatch.context() as patch:
        # The export's time grows with the backbone's depth, and the rewriting leaves the backbone alone.
        patch.setitem(BLOCKS, SMALL.depth, (1, 1, 1, 1))
        export_onnx(seeded_model(replace(SMALL, mask_pooler=replace(SMALL.mask_pooler, **_LEGACY))), path)
    return path


@pytest.fixture
def images(tmp_path):
    paths = [tmp_path / f"{seed}.png" for seed in range(6)]
    for seed, path in enumerate(paths):
        Image.fromarray(picture(*[(160, 128), (100, 170), (300, 90)][seed % 3], seed)).save(path)
    return paths


def test_the_rewritten_export_computes_what_the_export_does(export):
    original = onnx.load(export)
    rewritten = for_tensorrt(original, Recipe("fp32"))
    assert not {node.op_type for node in rewritten.graph.node} & _NEEDING_PLUGINS
    sessions = cpu_session(original), cpu_session(rewritten)
    for width, height in ((160, 128), (96, 640)):
        batch = np.stack([picture(width, height, seed) for seed in (1, 2)])
        inputs = {"images": batch, "sizes": np.array([[height, width], [height - 9, width - 20]])}
        expected, actual = (session.run(None, inputs) for session in sessions)
        assert expected[0].min() > 3
        for wanted, found in zip(expected, actual, strict=True):
            np.testing.assert_allclose(found, wanted, atol=2e-3)


@pytest.mark.parametrize(
    ("most_pairs", "has_nms", "kept"), [(1, True, True), (1, False, False), (2**27, True, False)]
)
def test_full_tensorrt_keeps_its_own_nms_where_the_loop_would_be_too_large(
    export, monkeypatch, most_pairs, has_nms, kept
):
    monkeypatch.setattr("trt.graphs.preparing._MOST_PAIRS_IN_A_LOOP", most_pairs)
    rewritten = for_tensorrt(onnx.load(export), Recipe("fp32"), has_nms)
    assert ("NonMaxSuppression" in {node.op_type for node in rewritten.graph.node}) == kept


def test_it_runs_in_fp16_as_a_converted_engine(stand_in, export, images, tmp_path):
    samesight.convert(export, images, out=tmp_path / "m.engine", precision="fp16")
    verdict = samesight.check(export, images, against=tmp_path / "m.engine", min_score=0.3)
    assert verdict.same, str(verdict)


@pytest.mark.manual
def test_it_builds_in_fp16(export, tmp_path):
    notes = samesight.convert(export, out=tmp_path / "m.engine", precision="fp16", device="cpu", batch_size=2)
    assert "images takes [1, 32, 32, 3] to [2, 256, 256, 3]." in notes


@pytest.mark.gpu
def test_it_sees_the_same_on_a_gpu(export, images):
    verdict = samesight.check(export, images, on="tensorrt:fp16", min_score=0.3)
    assert verdict.same, str(verdict)


@pytest.mark.manual
@pytest.mark.parametrize("name", ["detr", "rcnn"])
def test_the_trained_ones_build_and_keep_their_answers_in_fp16(
    name, detr_dir, public_data, tmp_path, request
):
    model = {"model": detr_dir}
    if name == "rcnn":
        rcnn = trained(public_data, detr_dir, tmp_path)
        model = {"model": rcnn.config, "weights": rcnn.weights}
    notes = samesight.convert(**model, out=tmp_path / "m.engine", precision="fp16", device="cpu")
    assert any("1344, 1344" in note for note in notes)
    request.getfixturevalue("stand_in")
    verdict = samesight.check(**model, images=photographs()[:4], on="tensorrt:fp16")
    assert verdict.same, str(verdict)
