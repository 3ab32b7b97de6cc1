import numpy as np
import pytest

from samesight import SamesightError
from samesight.decoders.choice import choose, decode
from samesight.decoders.priors import published_priors
from samesight.inputs.geometry import place
from samesight.inputs.settings import Settings, Size, parse_settings

SETTINGS = Settings(size=Size(320, 240), resize="stretch")
PLACEMENT = place(Size(640, 480), SETTINGS)
# UltraFace's prior of 48 px in the third row and the fourth column at a stride of 16.
ROW, CENTRE = 40 * 30 * 3 + (2 * 20 + 3) * 2 + 1, np.array([56, 40])


def head(count=4420, row=ROW):
    offsets = np.random.default_rng(0).normal(size=(1, count, 4)).astype(np.float32)
    offsets[0, row] = [10 / 48, -20 / 48, 5 * np.log(0.5), 0]
    scores = np.tile(np.float32([0.99, 0.01]), (1, count, 1))
    scores[0, row] = 0.2, 0.8
    return {"a": scores, "b": offsets}


def read(outputs, expected, placement=PLACEMENT, settings=SETTINGS):
    assert choose(outputs, placement, settings) == expected
    return decode(expected, outputs, placement, settings)


@pytest.mark.parametrize("logits", [False, True])
def test_offsets_are_from_the_priors_and_the_background_is_no_class(logits):
    outputs = head()
    found = read(outputs | ({"a": np.log(outputs["a"]) + 2} if logits else {}), "prior-boxes")
    assert [*found.boxes.ravel(), *found.scores, *found.classes] == pytest.approx(
        [90, 28, 138, 124, 0.8, 1], 1e-5
    )


@pytest.mark.parametrize("unit", [(1, 1, 1, 1), (320, 240, 320, 240)], ids=["fractions", "pixels"])
def test_a_file_that_decodes_its_boxes_itself_gives_the_same(unit):
    priors = published_priors(SETTINGS.size, 4420).boxes
    corners = np.hstack([priors[:, :2] - priors[:, 2:] / 2, priors[:, :2] + priors[:, 2:] / 2])
    corners[ROW] = np.divide([45, 14, 69, 62], (320, 240) * 2)
    outputs = head() | {"b": (corners * unit)[None]}
    assert read(outputs, "anchor-boxes").boxes.ravel() == pytest.approx([90, 28, 138, 124])
    assert choose(outputs, PLACEMENT, SETTINGS, "prior-boxes") == "anchor-boxes"
    assert choose(head(), PLACEMENT, SETTINGS, "anchor-boxes") == "prior-boxes"


def test_retinaface_s_points_are_offsets_too():
    # Its prior of 128 px in the same cell.
    row = 40 * 30 * 2 + (2 * 20 + 3) * 2 + 1
    outputs = head(3160, row) | {"c": np.full((1, 3160, 10), 1.25, np.float32)}
    assert read(outputs, "prior-boxes").keypoints[0, :, :2] == pytest.approx(
        np.tile(2 * (CENTRE + 16), (5, 1))
    )


def test_other_priors_come_from_a_file(tmp_path):
    outputs = head(2000, 7)
    with pytest.raises(SamesightError, match="Give them with --priors"):
        decode("prior-boxes", outputs, PLACEMENT, SETTINGS)
    np.save(tmp_path / "priors.npy", np.tile([*CENTRE / (320, 240), 48 / 320, 48 / 240], (2000, 1)))
    settings = Settings(
        size=SETTINGS.size, resize="stretch", **parse_settings({"priors": tmp_path / "priors.npy"})
    )
    assert read(outputs, "prior-boxes", settings=settings).boxes.ravel() == pytest.approx(
        [90, 28, 138, 124], 1e-5
    )
    with pytest.raises(SamesightError, match="in fractions of the input"):
        parse_settings({"priors": [[160, 120, 30, 30]]})
