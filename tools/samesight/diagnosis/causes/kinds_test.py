"""Faults of output code that the results show by themselves, in kinds other than boxes."""

import json
from functools import cache

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from scipy.special import expit, log_softmax, softmax

from samesight import Classes, SamesightError, SegmentationMap, compare
from samesight.core.fixes import Case
from samesight.tasks.answers import as_answer
from samesight.tasks.dense.result import DenseMap
from samesight.tasks.embeddings.result import Embedding
from samesight.tasks.keypoints.result import Keypoints
from samesight.tasks.keypoints.task import KeypointTask
from samesight.tasks.tensors.result import Tensors
from samesight.tasks.text.result import Text

IMAGES = range(12)


@cache
def field(key, *shape):
    noise = np.random.default_rng(key).normal(size=shape)
    smooth = ndimage.gaussian_filter(noise, 7, axes=(0, 1), mode="wrap")
    return smooth / smooth.std()


def named(reference, candidate, precision="fp16"):
    verdict = compare(reference, candidate, precision=precision)
    assert verdict.status == "different"
    assert all(cause.complete for cause in verdict.causes)
    return " ".join(f"{cause.id}: {cause.text}" for cause in verdict.causes)


def resize(pixels, shape, how=Image.Resampling.NEAREST):
    return np.asarray(Image.fromarray(np.ascontiguousarray(pixels)).resize(shape[::-1], how))


def class_map(key):
    return (7 * field(key, 90, 120, 3).argmax(axis=2)).astype(np.uint8)


MAPS = {
    "mask_scale: The candidate's maps were resized with the width and": lambda x: resize(x, x.shape[::-1]),
    "mask_scale: The candidate's maps are left at 40x30": lambda x: resize(x, (30, 40)),
    "mask_scale: The candidate's maps still hold a letterbox's": lambda x: np.pad(x, ((15, 15), (0, 0))),
    "mask_flip: The candidate's maps are transposed": np.transpose,
    "mask_scale: The candidate's maps fill only the top left 60x45": lambda x: np.pad(
        resize(x, (45, 60)), ((0, 45), (0, 60))
    ),
    "output_layout": lambda x: x.reshape(x.shape[::-1]),
    "mask_interpolation": lambda x: resize(resize(x, (45, 60)), x.shape, Image.Resampling.BILINEAR),
}


@pytest.mark.parametrize("expected", MAPS)
def test_class_maps(expected):
    sides = (
        [SegmentationMap(change(class_map(key))) for key in IMAGES] for change in (np.asarray, MAPS[expected])
    )
    assert named(*sides).startswith(expected)


def test_other_maps_of_another_size_have_no_cause():
    others = [SegmentationMap(resize(class_map(key + 50), (30, 40))) for key in IMAGES]
    assert not named([SegmentationMap(class_map(key)) for key in IMAGES], others)


def certain(reference, candidate):
    case = Case(compare(reference, candidate, causes=False))
    return [fix.id for fix in case.causes.certain(case.pairs)]


def test_a_third_class_that_wins_along_some_borders_is_no_interpolation():
    def side(noise):
        scores = (field(key, 90, 120, 3) + noise * field(key + 50, 90, 120, 3) for key in IMAGES)
        return [SegmentationMap((each - [0, 1.5, 0]).argmax(axis=2)) for each in scores]

    assert certain(side(0), side(0.5)) == []


@pytest.mark.parametrize("noise", [0, 0.05, 0.5])
@pytest.mark.parametrize("shape", [(32, 32), (60, 45)])
def test_nothing_is_certain_of_sound_maps(shape, noise):
    for key in range(0, 60, 3):
        scores = [field(key + n, *shape, 4) for n in range(4)]
        own, other = (
            [SegmentationMap((x + each * scores[0]).argmax(axis=2)) for x in scores[1:]]
            for each in (0, noise)
        )
        assert certain(own, other) == []


def test_repeats_in_a_few_lines_are_certain_and_other_slips_are_not():
    lines = ["open", "closed", "exit", "north", "platform", "gate"]
    assert certain(lines, ["oppen", "clossed", "exiit", *lines[3:]]) == ["ctc_repeats"]
    assert certain(lines, ["oppen", "c1osed", "exi", *lines[3:]]) == []


def logits(key, count=20):
    return np.random.default_rng(key).normal(0, 3, count)


def codes(values):
    return np.rint(256 * softmax(values / 3)).clip(0, 255) - 128


def by_name(tmp_path, rows):
    path = tmp_path / "results.json"
    path.write_text(
        json.dumps({f"{key}.jpg": {"probabilities": row.tolist()} for key, row in enumerate(rows)})
    )
    return path


@pytest.mark.parametrize(
    ("count", "change", "expected"),
    [
        (20, np.asarray, "score_transform: The candidate's scores are logits, which lack their softmax"),
        (20, log_softmax, "score_transform: The candidate's scores are the logarithms"),
        (20, lambda x: 100 * softmax(x), "score_transform: The candidate's values are 100 times"),
        (
            20,
            lambda x: np.rint(x / 0.09).clip(-128, 127),
            "output_quantisation: The candidate's scores are 11.1",
        ),
        (20, lambda x: -np.sort(-softmax(x)), "class_remap: The candidate sorts"),
        (1, np.asarray, "score_transform: The candidate's scores are logits, which lack their sigmoid"),
    ],
)
def test_scores_that_are_no_probabilities(tmp_path, count, change, expected):
    reference = [Classes((softmax if count > 1 else expit)(logits(key, count))) for key in IMAGES]
    path = by_name(tmp_path, [change(logits(key, count)) for key in IMAGES])
    verdict = compare(reference, path, precision="int8")
    assert [f"{cause.id}: {cause.text}"[: len(expected)] for cause in verdict.causes] == [expected]


def test_a_reference_must_give_probabilities(tmp_path):
    path = by_name(tmp_path, map(logits, IMAGES))
    with pytest.raises(SamesightError, match=r"the reference's probabilities .* Apply softmax"):
        compare(path, path)


def test_one_answer_of_few_is_not_another_images():
    own = [0.1, 0.9, 0.5, 0.1, 0.95, 0.99, 0.97, 0.9, 0.93, 0.98]
    verdict = compare(
        [Classes([x, 1 - x]) for x in own], [Classes([0.1, 0.9]) for _ in own], precision="fp16"
    )
    assert (verdict.status, verdict.causes) == ("different", ())


@pytest.mark.parametrize(
    ("change", "words"),
    [(np.asarray, "256 times"), (lambda x: x % 256 / 255, "wrap around"), (softmax, "8-bit codes")],
)
def test_the_codes_of_two_classes_are_no_exchange_of_them(tmp_path, change, words):
    own = [codes(logits(key, 2)) for key in range(20)]
    found = named([Classes((x + 128) / 256) for x in own], by_name(tmp_path, map(change, own)))
    assert found.startswith("output_quantisation")
    assert words in found


def stretched(values):
    return (values - values.min()) / np.ptp(values)


@pytest.mark.parametrize(
    ("make", "change", "expected"),
    [
        (lambda x: DenseMap(x, "depth"), stretched, "output_scale: The candidate stretches each image's"),
        (lambda x: Embedding(x.ravel()), stretched, "output_scale: The candidate stretches"),
        (lambda x: DenseMap(x / 7, "matte"), lambda x: 7.0 * (x > 5), "score_threshold"),
    ],
)
def test_a_change_of_each_image_by_itself(make, change, expected):
    own = [3.5 + (0.5 + key / 30) * field(key, 90, 120) for key in IMAGES]
    assert named([*map(make, own)], [make(change(x)) for x in own]).startswith(expected)


def test_an_image_that_is_resized_with_its_sides_exchanged():
    own = [stretched(field(key, 90, 120)).astype(np.float32) for key in IMAGES]
    other = [resize(x, x.shape[::-1], Image.Resampling.BILINEAR) for x in own]
    assert named(*([DenseMap(x, "image") for x in side] for side in (own, other))).startswith("mask_scale")


def test_mattes_may_have_any_size_but_not_the_images_exchanged():
    own = [expit(9 * field(key, 60, 80 + key)).astype(np.float32) for key in IMAGES]

    def mattes(shape):
        return [DenseMap(resize(x, shape(x), Image.Resampling.BILINEAR), "matte") for x in own]

    assert compare(mattes(np.shape), mattes(lambda _: (80, 60))).same
    assert named(mattes(np.shape), mattes(lambda x: x.shape[::-1]), None).startswith("mask_scale")


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda x: np.rint(255 * x) % 256 / 255, "output_overflow"),
        (lambda x: (x - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225], "output_scale: The candidate's red,"),
    ],
)
def test_images_on_their_way_to_bytes(change, expected):
    """A few pixels in a thousand are out of range."""
    own = [0.5 + 0.17 * field(key, 60, 80, 3) for key in IMAGES]
    sides = ([DenseMap(each(x), "image") for x in own] for each in (np.asarray, change))
    assert named(*sides).startswith(expected)


def outputs(key):
    return {
        "image": np.moveaxis(field(key, 30, 40, 3), 2, 0)[None],
        "scores": logits(key, 60).reshape(1, 12, 5),
    }


def changing(name, change):
    return lambda own: own | {name: change(own[name])}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (
            changing("image", lambda x: np.moveaxis(x, 1, 3)),
            "output_layout: The candidate's image is transposed",
        ),
        (changing("image", lambda x: np.moveaxis(x.reshape(1, 30, 40, 3), 3, 1)), "output_layout"),
        (changing("image", np.ravel), "output_layout: The candidate's image has the shape (3600,)"),
        (changing("image", lambda x: x[:, ::-1]), "output_channels"),
        (changing("image", lambda x: np.rint(x * 25).astype(np.int8)), "output_quantisation"),
        (changing("scores", lambda x: softmax(x, axis=2)), "score_transform: In scores,"),
        (
            lambda own: {"a": own["scores"], "b": own["image"]},
            "output_layout: The candidate's outputs are in",
        ),
        (changing("scores", lambda x: x + logits(99, 60).reshape(x.shape)), None),
        (changing("image", lambda x: 3 * outputs(99)["image"] + 100), None),
    ],
)
def test_tensors(change, expected):
    found = named(
        [Tensors(outputs(key)) for key in IMAGES], [Tensors(change(outputs(key))) for key in IMAGES], "int8"
    )
    assert found.startswith(expected) if expected else not found


def test_keypoints_without_scores_are_at_no_distance():
    points = np.random.default_rng(0).uniform(0.1, 0.9, (17, 3)) * [100, 100, 1]
    assert KeypointTask().distance(Keypoints(points), Keypoints(points[:, :2])) == pytest.approx(0)


def test_text_may_have_its_key():
    found = as_answer({"text": "exit"}).result
    assert isinstance(found, Text)
    assert found.text == "exit"
