import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_mask
from torch.nn import functional as F

from detectors import postprocess
from detectors.model.outputs import Outputs
from samesight import SamesightError


def outputs(boxes, masks=None):
    count = len(boxes)
    padded = torch.tensor([[*boxes, [0, 0, 5, 5]]], dtype=torch.float32)
    return Outputs(
        torch.tensor([[count]]),
        padded,
        torch.linspace(1, 0, count + 1)[None],
        torch.arange(count + 1)[None],
        masks,
    )


@given(st.integers(1, 60), st.integers(1, 60), st.tuples(*[st.floats(0, 1, width=32)] * 4), st.integers(0, 9))
def test_a_mask_is_sampled_bilinearly_over_its_box(height, width, corners, seed):
    (x0, x1), (y0, y1) = (
        sorted(round(value * side, 2) for value in pair)
        for pair, side in ((corners[:2], width), (corners[2:], height))
    )
    mask = torch.rand(28, 28, generator=torch.Generator().manual_seed(seed)) + seed / 20
    given = (outputs([[x0, y0, x1, y1]], mask.expand(1, 2, 28, 28)), [[height, width]], (height, width))
    [dense], [encoded] = postprocess(*given), postprocess(*given, rle=True)
    assert len(dense) == len(encoded) == int(x0 < x1 and y0 < y1)
    if len(dense):
        xs, ys = (
            (torch.arange(side) + 0.5 - low) / (high - low) * 2 - 1
            for side, low, high in ((width, x0, x1), (height, y0, y1))
        )
        values = F.grid_sample(
            mask[None, None], torch.stack(torch.meshgrid(xs, ys, indexing="xy"), 2)[None], align_corners=False
        )[0, 0]
        sure = (values - 0.5).abs() > 5e-3
        assert torch.equal(dense.pred_masks[0][sure], (values >= 0.5)[sure])
        assert (
            encoded.pred_masks_rle[0]["counts"].encode()
            == coco_mask.encode(np.asfortranarray(dense.pred_masks[0], np.uint8))["counts"]
        )


@pytest.mark.parametrize(
    "originals",
    [
        (50, 400),
        [(50, 400)],
        torch.tensor([[50, 400]]),
        np.zeros((50, 400, 3), np.uint8),
        [np.zeros((50, 400), np.uint8)],
    ],
)
def test_boxes_go_back_to_the_original_and_flat_ones_are_dropped(originals):
    [found] = postprocess(
        outputs([[10, 20, 30, 40], [5, 5, 5, 9], [150, 0, 201, 100]]), [[100, 200]], originals
    )
    assert found.image_size == (50, 400)
    assert found.pred_boxes.tolist() == [[20, 10, 60, 20], [300, 0, 400, 50]]
    assert found.pred_classes.tolist() == [0, 2]
    assert not found.has("pred_masks")


def test_no_detection_gives_empty_fields():
    [found] = postprocess(outputs([], torch.ones(1, 1, 28, 28))._asdict(), [[32, 32]], (9, 7))
    assert (found.pred_boxes.shape, found.pred_masks.shape, len(found.detections())) == ((0, 4), (0, 9, 7), 0)


def test_instances_are_indexed_as_tensors_are():
    [found] = postprocess(outputs([[0, 0, 4, 4]] * 3, torch.ones(1, 4, 28, 28)), [[8, 8]], (8, 8), rle=True)
    assert found[found.scores < 0.9].pred_classes.tolist() == found[1:].pred_classes.tolist() == [1, 2]
    assert [len(one.pred_masks_rle) for one in found] == [1, 1, 1]
    with pytest.raises(AttributeError, match="pred_masks_rle"):
        _ = found.pred_masks


def test_too_few_originals_are_refused():
    with pytest.raises(SamesightError, match="0 originals"):
        postprocess(outputs([]), [[32, 32]], [])
