from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samesight import Detections, Results, SamesightError, compare
from samesight.benchmarks import faults, known_faults
from samesight.core.findings import Outcome
from samesight.core.results import ImageInfo
from samesight.tasks.detections.boxes import sizes
from samesight.testing.scenes import detect

FAULTS = faults.IN_DETECTIONS | faults.IN_MASKS


@pytest.fixture(scope="module")
def reference():
    return detect(with_masks=True)


@pytest.fixture(scope="module")
def port():
    return detect(noise=1, with_masks=True)


def with_one_more(results, *rows):
    """Adds an image that has these rows of x0, y0, x1, y1, score and class."""
    table = np.array(rows, float).reshape(-1, 6)
    return replace(
        results, by_image={**results.by_image, 99: Detections(table[:, :4], table[:, 4], table[:, 5])}
    )


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    ("precision", "noise"), [("fp32", 0.002), ("fp16", 0.15), ("bf16", 1), (None, 1), ("int8", 2.5)]
)
def test_a_sound_port_is_the_same(seed, precision, noise):
    verdict = compare(detect(seed), detect(seed, noise=noise), precision=precision)
    assert verdict.same, verdict.reasons


def test_a_raised_threshold_is_found_though_noise_would_excuse_its_few_losses(reference, port):
    def cut(results, least):
        return faults.each_image(lambda found: faults.taken(found, found.scores >= least))(results)

    assert any("has no score under 0.7" in reason for reason in compare(reference, cut(port, 0.7)).reasons)
    assert compare(reference, cut(port, 0.5)).same
    assert compare(cut(reference, 0.7), cut(port, 0.7)).same


@pytest.mark.parametrize("fault", [*known_faults.IN_BOXES, *known_faults.IN_SCORES, "a threshold of 0.7"])
def test_int8_hides_no_fault_in_a_port_that_is_quiet(fault):
    change = known_faults.IN_DETECTIONS[fault].change
    assert compare(detect(), change(detect(noise=1)), precision="int8", causes=False).status == "different"


@pytest.mark.parametrize("precision", [None, "int8"])
def test_large_noise_that_is_spread_evenly_is_no_fault_and_its_loss_decides(precision):
    sides = detect(images=100), detect(images=100, noise=6)
    verdict = compare(*sides, precision=precision)
    assert verdict.same, verdict.reasons
    assert ("give --precision" in str(verdict)) == (precision is None)
    strict = compare(*sides, precision=precision, max_loss=1)
    assert (strict.status, strict.faults, strict.causes) == ("different", [], ())
    assert compare(*sides, precision="fp16").faults


def test_near_the_budget_it_says_how_many_more_images_would_tell():
    sides = detect(images=10), detect(images=10, noise=10)
    verdict = compare(*sides, precision="int8", max_loss=compare(*sides).loss.estimate * 0.6)
    assert verdict.status == "could not tell"
    assert "more images would tell" in verdict.reasons[0]


@given(st.integers(0, 999), st.sampled_from([1, 4, 12, 30]), st.sampled_from([None, "bf16", "int8"]))
@settings(max_examples=40)
def test_a_fault_does_not_depend_on_which_side_is_the_reference(seed, noise, precision):
    sides = detect(seed, images=12), detect(seed, images=12, noise=noise)
    first, second = (compare(*order, precision=precision, causes=False) for order in (sides, sides[::-1]))
    assert len(first.faults) == len(second.faults)
    assert first.counts == second.counts


def test_a_difference_too_small_to_matter_is_no_fault_however_steady():
    assert compare(detect(), faults.boxes(lambda x: x + 0.07)(detect()), precision="fp32").same
    assert compare(detect(), faults.scores(lambda x: x - 0.002)(detect()), precision="fp32").same


@pytest.mark.parametrize("side", [224, 320, 416])
def test_a_letterbox_may_be_undone_with_one_gain_or_two(side):
    reference = faults.boxes(lambda x: x * 6)(detect())
    reference = replace(reference, images=dict.fromkeys(reference.by_image, ImageInfo(2000, 1333)))
    gain = round(1333 * side / 2000) / (1333 * side / 2000)
    assert compare(
        reference, faults.boxes(lambda x: x * [1, gain, 1, gain])(reference), precision="fp32"
    ).same
    assert compare(reference, faults.boxes(lambda x: x + 0.5)(reference), precision="fp32").faults


@pytest.mark.parametrize("seed", range(10))
def test_the_frames_of_a_fixed_camera_are_one_sample(seed):
    def frames(results):
        found, random = results.by_image[0], np.random.default_rng(0)
        return [
            faults.edited(found, boxes=found.boxes + random.normal(0, 0.3, found.boxes.shape))
            for _ in range(20)
        ]

    verdict = compare(*(frames(detect(seed, images=1, objects=4, noise=noise)) for noise in (0, 3)))
    assert verdict.status != "different"
    assert "leaves 1 of 20 images" in str(verdict)


def test_images_that_rounding_left_untouched_show_a_fault_in_the_others():
    reference, port = detect(), detect(noise=6)
    mixed = replace(
        port, by_image={key: (port if key % 3 else reference).by_image[key] for key in port.by_image}
    )
    assert "spread evenly" in str(compare(reference, mixed))


def test_scores_that_a_quantiser_has_clipped_are_named_and_no_fault():
    clipped = faults.scores(lambda x: np.minimum(x, 0.85))
    verdict = compare(detect(), clipped(detect(noise=5)), precision="int8")
    assert not verdict.faults
    assert "stop at about 0.85" in str(verdict)
    assert compare(detect(), clipped(detect()), precision="int8").faults


def test_scores_in_percent_on_both_sides_are_read_as_that():
    percent = faults.scores(lambda x: 100 * x)
    assert (
        compare(percent(detect()), percent(detect(noise=1))).counts
        == compare(detect(), detect(noise=1)).counts
    )
    assert compare(detect(), percent(detect(noise=1))).faults


def test_a_reference_that_answers_every_image_alike_proves_nothing():
    alike = [detect().by_image[0]] * 20
    assert "answers every image alike" in compare(alike, alike).reasons[0]


def test_int8_may_be_off_by_as_much_as_it_scatters():
    shifted = faults.boxes(lambda boxes: boxes + 0.5)
    assert compare(detect(), shifted(detect(noise=1)), precision="int8").status == "different"
    random = np.random.default_rng(0)
    scattered = faults.boxes(lambda boxes: boxes + np.tile(random.normal(0, 0.7, (len(boxes), 2)), 2))
    assert compare(detect(), shifted(scattered(detect(noise=1))), precision="int8").same


@pytest.mark.parametrize(
    "options", [{"top_k": 5}, {"nms": 0.7}, {"objects": 30}, {"images": 300}, {"images": 3}]
)
def test_other_detectors_are_the_same_too(options):
    verdict = compare(detect(**options), detect(noise=1, **options))
    assert verdict.same, verdict.reasons


@pytest.mark.parametrize("change", faults.HARMLESS)
def test_how_results_are_stored_is_no_fault(reference, port, change):
    for candidate in (reference, port):
        verdict = compare(reference, faults.HARMLESS[change](candidate))
        assert verdict.same, verdict.reasons


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_found_with_noise_and_without(reference, port, fault):
    for candidate in (reference, port):
        faulty = FAULTS[fault](candidate)
        assert compare(reference, faulty).status == compare(faulty, reference).status == "different"


@pytest.mark.parametrize("nms", [0.3, 0.7, 1.0])
def test_another_nms_threshold_is_found(nms):
    assert compare(detect(objects=16), detect(objects=16, noise=1, nms=nms)).status == "different"


def test_another_top_k_is_found():
    assert compare(detect(), detect(noise=1, top_k=4)).status == "different"


def test_tolerances_follow_the_recorded_precision(reference, port):
    exact = replace(reference, precision="fp32")
    assert compare(exact, replace(port, precision="bf16")).same
    assert compare(exact, replace(port, precision="fp32")).status == "different"


def test_a_half_pixel_shift_is_a_fault_though_every_box_agrees():
    verdict = compare(detect(), faults.boxes(lambda boxes: boxes + np.array([0.5, 0, 0.5, 0]))(detect()))
    assert verdict.counts[Outcome.DIFFERS] == 0
    assert verdict.reasons == ["On the whole, boxes are 0.5 px to the right."]


def test_a_fault_in_portraits_is_said_to_be_there(reference, port):
    shifted = faults.in_portraits(faults.boxes(lambda boxes: boxes + 1))(port)
    assert any("portrait images" in reason for reason in compare(reference, shifted).reasons)


def test_boxes_as_fractions_of_the_image_get_the_same_verdicts():
    as_fractions = faults.boxes(lambda boxes: boxes / 640)
    assert compare(as_fractions(detect()), as_fractions(detect(noise=1))).same
    shifted = faults.boxes(lambda boxes: boxes + 1)(detect(noise=1))
    assert compare(as_fractions(detect()), as_fractions(shifted)).status == "different"


def test_only_a_noisy_port_is_excused_a_lost_detection():
    more = with_one_more(detect(), (10, 10, 50, 50, 0.95, 1))
    assert compare(more, with_one_more(detect(noise=1))).same
    assert compare(more, with_one_more(detect())).status == "different"


BOX = (10, 10, 110, 110)


@pytest.mark.parametrize(
    ("before", "after", "differences"),
    [
        ([(*BOX, 0.9, 1)], [(10.3, 10, 110, 110.4, 0.905, 1)], [""]),
        ([(*BOX, 0.505, 1)], [(*BOX, 0.495, 1)], ["threshold"]),
        ([(*BOX, 0.505, 1)], [], ["threshold"]),
        ([(*BOX, 0.9, 1)], [(20, 10, 120, 110, 0.898, 1)], ["nms_tie"]),
        ([(*BOX, 0.9, 1), (43.4, 10, 143.4, 110, 0.8, 1)], [(*BOX, 0.9, 1)], ["", "nms_overlap"]),
        ([(*BOX, 0.501, 1)], [(*BOX, 0.502, 2)], ["class_tie"]),
        ([(*BOX, 0.9, 1)], [], ["missing"]),
        ([], [(*BOX, 0.9, 1)], ["extra"]),
        ([(*BOX, 0.9, 1)], [(*BOX, 0.9, 2)], ["other_class"]),
        ([(*BOX, 0.9, 1)], [(20, 10, 120, 110, 0.7, 1)], ["moved"]),
        ([(*BOX, 0.9, 1)], [(*BOX, 0.6, 1)], ["other_score"]),
        ([(*BOX, 0.8, 1)], [(*BOX, 0.3, 1)], ["missing"]),
        ([], [(*BOX, np.inf, 1)], ["not_finite"]),
        ([(*BOX, 0.3, 1)], [], []),
    ],
)
def test_each_detection_gets_its_outcome(before, after, differences):
    findings = compare(with_one_more(detect(), *before), with_one_more(detect(), *after)).findings[99]
    assert [finding.difference for finding in findings] == differences


def test_a_near_tie_at_the_top_k_cut_is_borderline():
    common = [(30 * i, 0, 30 * i + 20, 20, 0.9, 1) for i in range(4)]
    first = with_one_more(detect(top_k=5), *common, (0, 50, 20, 70, 0.8, 1))
    second = with_one_more(detect(top_k=5), *common, (90, 50, 110, 70, 0.801, 1))
    verdict = compare(first, second)
    assert verdict.same
    assert [finding.difference for finding in verdict.findings[99]] == [""] * 4 + ["top_k"] * 2


def test_two_empty_outputs_prove_nothing(reference):
    empty = faults.IN_DETECTIONS["an empty output"](reference)
    assert compare(empty, empty).status == compare([], []).status == "could not tell"


def test_masks_on_one_side_only_must_be_meant(reference):
    bare = faults.each_image(lambda found: faults.edited(found, masks=None))(reference)
    assert compare(reference, bare).status == "could not tell"
    assert compare(reference, bare, boxes_only=True).same


def test_an_image_that_one_run_never_saw_withholds_same(reference):
    verdict = compare(with_one_more(reference), reference)
    assert (verdict.status, list(verdict.skipped)) == ("could not tell", [99])


def test_results_of_two_kinds_are_refused(reference):
    with pytest.raises(SamesightError, match="one kind"):
        compare(reference, np.ones(3))


anything = st.floats(width=32) | st.floats(0, 1) | st.integers(0, 40)
wild = st.lists(st.tuples(*[anything] * 5, st.integers(0, 2)), max_size=6).map(
    lambda rows: with_one_more(Results(by_image={}), *rows)
)


@pytest.mark.filterwarnings("error")
@given(wild, wild)
def test_any_numbers_get_a_verdict_that_accounts_for_each_confident_row(first, second):
    verdict = compare(first, second)
    findings = verdict.findings[99]
    for results, rows in (
        (verdict.reference, [f.reference for f in findings]),
        (verdict.candidate, [f.candidate for f in findings]),
    ):
        named = [row for row in rows if row is not None]
        assert len(named) == len(set(named))
        assert set(np.flatnonzero(results.by_image[99].scores >= 0.5)) <= set(named)
    assert compare(first, first).status != "different"


def test_boxes_show_which_images_are_portraits_where_no_size_is_given():
    def bare(results):
        stretch = faults.in_portraits(faults.boxes(lambda boxes: boxes * [0.5, 1, 0.5, 1]))
        return dict(stretch(faults.boxes(lambda boxes: boxes * [1.5, 1, 1.5, 1])(results)).by_image)

    shifted = faults.in_portraits(faults.boxes(lambda boxes: boxes + 1))(detect(noise=1))
    assert any("to be portraits" in reason for reason in compare(bare(detect()), bare(shifted)).reasons)


@pytest.mark.parametrize("noise", [0, 8, 20])
def test_a_score_that_falls_far_is_lost_however_noisy_the_port(noise):
    sides = with_one_more(detect(), (*BOX, 0.8, 1)), with_one_more(detect(noise=noise), (*BOX, 0.3, 1))
    [finding] = compare(*sides, precision="int8", causes=False).findings[99]
    assert (finding.outcome, finding.text) == (
        "differs",
        "class 1 is lost: its score fell from 0.800 to 0.300",
    )


CONFINED = {
    "small objects": lambda key, found: sizes(found.boxes).prod(axis=1) >= 32**2,
    "one image in ten": lambda key, found: np.full(len(found), key % 10 > 0),
    "most of one class": lambda key, found: (found.classes != 2) | (key % 10 == 0),
}


@pytest.mark.parametrize("name", CONFINED)
def test_large_noise_excuses_no_loss_that_is_confined(name):
    port = {
        key: faults.taken(x, CONFINED[name](key, x))
        for key, x in detect(images=100, noise=6).by_image.items()
    }
    assert compare(detect(images=100), port, precision="int8", max_loss=100, causes=False).faults


def test_a_fixed_camera_s_port_may_not_lose_the_one_thing_that_moves():
    scene, random = detect(images=1, objects=20).by_image[0], np.random.default_rng(0)
    port = detect(images=1, objects=20, noise=0.3).by_image[0]
    frames = [
        Detections([*scene.boxes, [x, y, x + 20, y + 40]], [*scene.scores, 0.9], [*scene.classes, 0])
        for x, y in random.uniform(300, 900, (100, 2))
    ]
    assert compare(frames, [port] * 100, causes=False).faults
