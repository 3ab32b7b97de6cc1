"""The small twin of `cause_rates`: the same faults in a make-believe detector and classifier."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samesight import Classes, Detections, Results, SegmentationMap, compare
from samesight.benchmarks import faults, known_faults
from samesight.benchmarks.cause_scores import bare, in_results
from samesight.benchmarks.faults import boxes, each_image, edited, in_portraits, scores
from samesight.core.class_ids import COCO_CATEGORY_IDS
from samesight.core.results import ImageInfo
from samesight.tasks.detections import masks
from samesight.testing.scenes import detect

QUICK = settings(max_examples=12, deadline=None, derandomize=True, database=None)
SIZES = [(640, 480), (427, 640), (500, 375), (640, 428), (640, 512)]


@cache
def scenes(noise=0.0, **options):
    return detect(noise=noise, images=20, **options)


@cache
def in_photographs(noise):
    """At sizes that differ as photographs' do, and with classes on both sides of the gaps in COCO's ids."""
    results = scenes(noise, objects=13)
    images = {key: ImageInfo(*SIZES[key % len(SIZES)]) for key in results.by_image}
    by_image = {
        key: edited(found, boxes=found.boxes * 1.5, classes=found.classes * 13)
        for key, found in results.by_image.items()
    }
    return Results(by_image=by_image, images=images)


@cache
def classified(noise):
    logits = np.random.default_rng(0).normal(0, 3, (24, 40))
    weights = np.exp(logits + noise * np.random.default_rng(1).normal(0, 0.03, logits.shape))
    by_image = {key: Classes(row / row.sum()) for key, row in enumerate(weights)}
    return Results(by_image=by_image, images={key: ImageInfo(*SIZES[key % 5]) for key in by_image})


def ids(reference, candidate, **options):
    return [cause.id for cause in compare(reference, candidate, **options).causes]


def assert_right(reference, port, fault, as_bare):
    [attempt] = in_results(reference, port, {"": fault}, as_bare)
    assert attempt.different and attempt.right and not attempt.wrong, attempt


@pytest.mark.parametrize("name", known_faults.IN_DETECTIONS)
def test_each_fault_in_a_bare_list_gets_its_cause_or_none(name):
    assert_right(in_photographs(0), in_photographs(1), known_faults.IN_DETECTIONS[name], as_bare=True)


@pytest.mark.parametrize("name", known_faults.IN_MASKS)
def test_each_fault_in_masks(name):
    reference, port = (detect(noise=noise, images=6, with_masks=True) for noise in (0, 1))
    assert_right(reference, port, known_faults.IN_MASKS[name], as_bare=True)


@pytest.mark.parametrize("name", known_faults.IN_CLASSES)
def test_each_fault_in_a_classifier(name):
    assert_right(classified(0), classified(1), known_faults.IN_CLASSES[name], as_bare=False)


@pytest.mark.parametrize(
    "names",
    [
        ("class ids one higher", "two corners"),
        ("a second sigmoid", "normalised"),
        ("a lost class", "a shift of 6, -4"),
        ("the top 3", "80 classes as 91"),
        ("a lost class", "a threshold of 0.7"),
        ("scaled by 1.02", "a shift of 6, -4"),
        ("left at 300x300", "centre and size"),
        ("class ids one higher", "a shift in portraits"),
    ],
    ids=" + ".join,
)
def test_two_faults_at_once_are_both_found(names):
    fault = known_faults.both(*(known_faults.IN_DETECTIONS[name] for name in names))
    assert_right(in_photographs(0), in_photographs(1), fault, as_bare=True)


def test_a_cause_has_its_numbers_and_the_agreement_before_and_after():
    verdict = compare(scenes(), boxes(lambda x: x + np.array([30, -20, 30, -20]))(scenes()))
    [cause] = verdict.causes
    assert cause.text == "The candidate's boxes are 30 px to the right and 20 px higher."
    assert cause.details["shift"] == pytest.approx([30, -20])
    assert (cause.before, cause.after, cause.complete, verdict.clues) == (0, 1, True, ())


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("normalised", "fractions of the image"),
        ("left at 300x300", "stretched to 300x300"),
        ("left at a short side of 800", "shorter side of 800"),
        ("left in a letterbox", "letterboxed to 416"),
        ("a scale in large images", "large images"),
        ("nothing after a batch's first", "from place 2 on in each batch of 4"),
        ("a shift in portraits", "portrait images (4 of 20)"),
        ("wrong ids in a batch's last", "from place 4 on in each batch of 4"),
    ],
)
def test_sizes_and_places_describe_the_fault(name, words):
    port = known_faults.IN_DETECTIONS[name].change(in_photographs(1))
    assert words in compare(in_photographs(0), port).causes[0].text


@pytest.mark.parametrize(("side", "stored"), [(320, np.floor), (319, np.asarray), (513, np.asarray)])
def test_a_size_is_named_rightly_from_boxes_in_whole_pixels_too(side, stored):
    port = known_faults.IN_DETECTIONS["normalised"].change(in_photographs(1))
    port = boxes(lambda x: stored(x * side))(port)
    assert f"stretched to {side}x{side}" in compare(in_photographs(0), port).causes[0].text


def test_masks_give_the_sizes_that_a_bare_list_lacks():
    reference = detect(images=8, with_masks=True)
    [cause] = compare(
        bare(reference), bare(known_faults.IN_BOXES["left at 300x300"].change(reference))
    ).causes
    assert "stretched to 300x300" in cause.text


def test_masks_that_moved_with_their_boxes_are_no_second_fault():
    reference = detect(images=6, with_masks=True)
    port = boxes(lambda x: x + np.array([3, 0, 3, 0]))(
        known_faults.IN_MASKS["masks shifted"].change(reference)
    )
    [cause] = compare(reference, port).causes
    assert (cause.id, cause.after) == ("box_shift", 1)


def test_masks_that_were_left_in_a_letterbox_with_their_boxes():
    def letterboxed(found):
        doubled = (masks.decode(mask).repeat(2, 0).repeat(2, 1) for mask in found.masks)
        return edited(
            found,
            boxes=2 * found.boxes + [0, 40, 0, 40],
            masks=[np.pad(x, ((40, 40), (0, 0))) for x in doubled],
        )

    reference = detect(images=4, with_masks=True)
    causes = compare(bare(reference), bare(each_image(letterboxed)(reference))).causes
    assert {(cause.id, cause.after) for cause in causes} == {("box_scale", 1), ("box_shift", 1)}


def test_a_looser_nms_is_undone_in_the_candidate():
    [cause] = compare(scenes(), scenes(1, nms=0.8)).causes
    assert (cause.id, cause.details) == ("nms_threshold", {"threshold": 0.5})


def test_boxes_that_one_side_does_not_clip():
    reference = boxes(lambda x: x - 70)(scenes())
    assert ids(reference, boxes(lambda x: x.clip(0))(reference)) == ["box_clipping"]


def test_a_threshold_that_cuts_changed_scores_is_no_second_fault():
    cut = each_image(lambda found: faults.taken(found, found.scores >= 0.5))
    assert ids(cut(scenes()), cut(scores(np.square)(scenes(1)))) == ["score_transform"]


def test_a_gross_fault_is_named_beside_an_unknown_one_and_a_slight_one_is_not():
    jittered = known_faults.UNKNOWN["a fifth lost at random"].change(scenes(1))
    verdict = compare(scenes(), known_faults.IN_IDS["class ids one higher"].change(jittered))
    assert [(cause.id, cause.complete) for cause in verdict.causes] == [("class_offset", False)]
    assert verdict.clues[0].startswith("No known cause for the rest.")
    assert ids(scenes(), boxes(lambda x: x + 1)(scenes(40))) == []


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (faults.IN_MAPS["class ids off by one"], ["class_offset"]),
        (faults.IN_MAPS["a 2 px shift"], ["mask_shift"]),
        (each_image(lambda result: SegmentationMap(result.classes[::-1] + 1)), ["mask_flip", "class_offset"]),
        (
            in_portraits(each_image(lambda x: SegmentationMap(x.classes[:, ::-1]))),
            ["image_subset", "mask_flip"],
        ),
    ],
)
def test_segmentation_maps(change, expected):
    coarse = np.random.default_rng(0).integers(0, 5, (16, 5, 6))
    maps = [(each.T if key % 3 else each).repeat(12, 0).repeat(12, 1) for key, each in enumerate(coarse)]
    reference = Results(
        by_image=dict(enumerate(map(SegmentationMap, maps))),
        images={key: ImageInfo(*each.shape[::-1]) for key, each in enumerate(maps)},
    )
    assert ids(reference, change(reference)) == expected


@QUICK
@given(st.integers(0, 999), st.floats(0.7, 2) | st.just(1), st.integers(5, 200), st.integers(-200, 200))
def test_any_scale_and_shift_is_recovered(seed, scale, right, down):
    scale = round(scale, 1)
    port = boxes(lambda x: x * scale + np.array([right, down] * 2) * scale)(detect(seed, noise=1, images=6))
    details = {cause.id: cause.details for cause in compare(bare(detect(seed, images=6)), bare(port)).causes}
    assert details.pop("box_shift")["shift"] == pytest.approx([right, down], abs=1)
    assert details.pop("box_scale", {"scale": [1, 1]})["scale"] == pytest.approx([scale] * 2, abs=0.005)
    assert not details


@QUICK
@given(st.integers(0, 999), st.sampled_from([1, 5, 20, 60]), st.integers(2, 16), st.integers(1, 8))
def test_noise_of_any_size_has_no_cause(seed, noise, images, objects):
    reference, port = (detect(seed, noise=each, images=images, objects=objects) for each in (0, noise))
    assert ids(reference, port, precision="fp32") == []


def test_unrelated_weak_detections_have_no_cause_under_wide_tolerances():
    weak = scores(lambda x: 0.3 + 0.48 * x)
    for seed in range(1, 5):
        assert ids(weak(scenes()), weak(detect(seed)), precision="int8") == []


NUMBERS = st.sampled_from([0, 1, -1, 0.7, 40, 1e-300, 1e300, np.nan, np.inf])
ROWS = st.lists(st.tuples(st.tuples(*[NUMBERS] * 4), NUMBERS, st.integers(-1, 2)), max_size=4)


@settings(QUICK, max_examples=60)
@given(st.lists(st.tuples(ROWS, ROWS), min_size=1, max_size=5))
def test_no_numbers_break_the_search_or_change_the_verdict(images):
    sides = [
        [
            Detections(*zip(*pair[side], strict=True)) if pair[side] else Detections([], [], [])
            for pair in images
        ]
        for side in (0, 1)
    ]
    with np.errstate(all="ignore"):
        plain, explained = compare(*sides, causes=False), compare(*sides)
    assert (explained.status, explained.reasons) == (plain.status, plain.reasons)
    assert bool(explained.causes or explained.clues) or not plain.faults
    assert plain.status == "different" or not (explained.causes or explained.clues)


def test_an_image_that_one_side_failed_on_does_not_hide_the_cause():
    port = replace(boxes(lambda x: x + 9)(scenes(1)), failures={3: "cannot read it"})
    [cause] = compare(scenes(), port).causes
    assert (cause.id, cause.complete) == ("box_shift", True)


def test_images_in_which_a_fix_is_not_exact_are_no_second_fault():
    table, reference, candidate = np.array([*COCO_CATEGORY_IDS, 92, 94]), [], []
    corners = np.arange(6)[:, None] * [100, 0] + 10.0
    for key in range(20):
        classes = np.array([80, 81] * 3) if key in (4, 11) else (np.arange(6) * 7 + key * 3) % 80
        for side, own in ((reference, classes), (candidate, table[classes])):
            side.append(Detections(np.hstack([corners, corners + 50 + key]), np.linspace(0.9, 0.7, 6), own))
    assert ids(reference, candidate) == ["class_remap"]
