import numpy as np
import pytest
from PIL import Image

import samesight
from edgetpu.fixtures.building import Network


def doubling(widest):
    """Three doublings of the pixels. widest: each one's range in int8, or None for floats."""
    net, shape = Network(), [1, 4, 4, 3]
    ends = [("int8", (end / 255, -128)) if end else () for end in widest]
    last = net.input(shape, *ends[0])
    for index, described in enumerate(ends[1:]):
        last = net.apply("ADD", [last, last], net.tensor(shape, *described, name=f"net/double{index}/add"))
    return net.finish(last)


def test_a_range_that_is_too_narrow_is_named_and_saved(saved, tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (4, 4, 3), np.uint8)).save(tmp_path / "a.png")
    exact, options = (
        saved(doubling([None] * 4), "float.tflite"),
        {"decoder": "tensors", "save": tmp_path / "report"},
    )
    assert samesight.explain(exact, tmp_path / "a.png", against=saved(doubling([1, 2, 4, 8])), **options).same
    trail = samesight.explain(
        exact, tmp_path / "a.png", against=saved(doubling([1, 2, 1, 8])), **options
    ).trail
    assert (trail.first[:3], trail.departure.problem) == (("net/double1/add", "ADD", "double1"), "saturated")
    assert (trail.measures[0].error < 0.01, len(trail.problems)) == (True, 1)
    with pytest.raises(AssertionError, match="double1"):
        samesight.assert_piece(tmp_path / "report")
