import numpy as np
import pytest

from samesight import Detections, compare
from samesight.benchmarks import faults
from samesight.core.statistics import expit, logit
from samesight.tasks.detections.boxes import sizes
from samesight.testing.scenes import detect

REFERENCE = detect(images=60)


def loss(port, reference=REFERENCE):
    return compare(reference, port, causes=False).loss


def keeping(wanted):
    return faults.each_image(lambda found: faults.taken(found, wanted(found)))


def test_equal_results_lose_nothing_and_none_lose_all():
    assert (loss(REFERENCE).low, loss(REFERENCE).high) == (0, 0)
    assert loss(keeping(lambda found: found.scores > 1)(REFERENCE)).estimate == 100


def test_scores_in_the_same_order_lose_nothing():
    assert loss(faults.scores(lambda x: x**0.8)(REFERENCE)).estimate == pytest.approx(0, abs=0.3)


@pytest.mark.parametrize("change", [lambda x: 100 * x, lambda x: 255 * x, logit])
def test_scores_in_other_units_lose_nothing_on_either_side(change):
    other = faults.scores(change)(REFERENCE)
    assert [loss(other).estimate, loss(REFERENCE, other).estimate] == pytest.approx([0, 0], abs=0.3)


@pytest.mark.parametrize("change", [lambda x: 0.05 + 0.6 * (x - 0.05), lambda x: x**0.5])
def test_a_port_that_is_less_or_more_sure_of_everything_loses_about_what_it_did(change):
    port = detect(images=60, noise=3)
    assert loss(faults.scores(change)(port)).estimate == pytest.approx(loss(port).estimate, abs=2)


def test_doubtful_detections_cost_less_than_confident_ones():
    def without(start):
        return loss(
            keeping(lambda found: np.argsort(-found.scores).argsort() != start % len(found))(REFERENCE)
        )

    assert 0 <= 5 * without(-1).estimate < without(0).estimate


def test_the_loss_of_one_class_in_six_is_a_sixth_and_is_named():
    lost = loss(keeping(lambda found: found.classes != 2)(REFERENCE))
    assert lost.estimate == pytest.approx(100 / 6, abs=4)
    assert {name: round(own.estimate) for name, own in lost.by_class.items() if own.estimate} == {
        "class 2": 100
    }


def test_the_loss_is_given_by_size():
    by_size = loss(keeping(lambda found: sizes(found.boxes).prod(axis=1) >= 32**2)(REFERENCE)).by_size
    assert by_size["small objects"].estimate == 100
    assert abs(by_size["medium objects"].estimate) < 5


def test_more_noise_loses_more_and_more_images_narrow_the_interval():
    estimates = [loss(detect(images=60, noise=noise)).estimate for noise in (1, 5, 20, 60)]
    assert estimates == sorted(estimates)
    few, many = (loss(detect(images=count, noise=10), detect(images=count)) for count in (10, 200))
    assert many.high - many.low < 0.7 * (few.high - few.low)


def test_a_side_that_records_less_loses_nothing_and_the_interval_widens():
    port, cut = detect(images=60, noise=8), keeping(lambda found: found.scores >= 0.5)
    whole, verdict = loss(port), compare(REFERENCE, cut(port))
    assert verdict.loss.estimate == pytest.approx(whole.estimate, abs=2)
    assert verdict.loss.high - verdict.loss.low > whole.high - whole.low
    assert "Scores under 0.5 were cut off" in str(verdict)


def test_masks_count_where_both_sides_have_them():
    reference = detect(with_masks=True)
    flipped = faults.IN_MASKS["flipped masks"](reference)
    assert (loss(flipped, reference).metric, loss(flipped, reference).estimate > 50) == ("mask AP", True)
    assert compare(reference, flipped, boxes_only=True).loss.estimate == 0


def masked(masks):
    return [Detections([[x, 0, x + 64, 64]], [0.9], [0], [mask]) for x, mask in enumerate(masks)]


def test_specks_whose_edges_waver_cost_nothing_and_other_specks_do():
    random = np.random.default_rng(0)
    logits, others = random.normal(-1, 1, (2, 12, 64, 64))
    reference, rounded = masked(logits > 0), masked(logits + random.normal(0, 0.2, logits.shape) > 0)
    assert loss(rounded, reference).estimate == 0
    assert loss(masked(others > 0), reference).estimate > 50
    assert loss(masked(others > 0), masked(np.ones_like(others, bool))).estimate > 90


def test_the_masks_of_doubtful_detections_are_lost_with_the_rest():
    reference = detect(with_masks=True)
    emptied = faults.each_image(lambda x: faults.edited(x, masks=[np.zeros((8, 8), bool)] * len(x)))
    assert loss(emptied(reference), reference).estimate > 99.9


def test_the_junk_that_fills_a_list_of_fixed_length_is_worth_little():
    def filled(results, seed):
        random = np.random.default_rng(seed)

        def fill(found):
            corners = random.uniform(300, 900, (7, 2))
            boxes = [*found.boxes[:3], *np.hstack([corners, corners + 50])]
            scores = [0.8, 0.75, 0.7, *random.uniform(0.35, 0.45, 7)]
            return Detections(boxes, scores, [*found.classes[:3], *random.integers(0, 6, 7)])

        return faults.each_image(fill)(results)

    assert abs(loss(filled(REFERENCE, 1), filled(REFERENCE, 2)).estimate) < 3


def test_boxes_that_move_cost_less_where_scores_swing_both_ways():
    random = np.random.default_rng(0)
    swung = faults.scores(lambda x: expit(logit(x) + random.normal(0, 0.5, len(x))))(REFERENCE)
    moved = faults.boxes(lambda x: x + 3)
    steady, redrawn = loss(moved(REFERENCE)), loss(moved(swung))
    assert 0 < redrawn.estimate - loss(swung).estimate < 0.8 * steady.estimate


def test_a_move_too_small_to_matter_costs_a_flat_box_nothing():
    def flat(shift):
        return [
            Detections([[x + shift, 9, x + 40, 9], [x, 20, x + 50, 90]], [0.9, 0.8], [0, 1])
            for x in range(0, 600, 60)
        ]

    assert compare(flat(0), flat(1e-5), causes=False).loss.estimate == 0


def test_the_loss_does_not_depend_on_the_images_resolution():
    port, enlarged = detect(images=60, noise=30), faults.boxes(lambda x: 6 * x)
    assert loss(enlarged(port), enlarged(REFERENCE)).estimate == pytest.approx(loss(port).estimate, abs=0.2)


def with_more(scores, seed):
    """Each image gets boxes of these scores, away from its objects."""
    random = np.random.default_rng(seed)

    def add(found):
        corners = random.uniform(700, 3000, (len(own := scores(random)), 2))
        boxes = [*found.boxes, *np.hstack([corners, corners + 50])]
        return Detections(boxes, [*found.scores, *own], [*found.classes, *random.integers(0, 6, len(own))])

    return faults.each_image(add)(REFERENCE)


def test_nothing_but_junk_with_huge_scores_loses_everything():
    flooded = with_more(lambda random: random.uniform(1.5, 6, 300), 1)
    assert loss(keeping(lambda found: found.scores > 1)(flooded)).estimate > 90


def test_junk_that_multiplies_as_the_score_falls_is_worth_little_and_a_crowd_is_not():
    def junk(random):
        return expit(-1.5 + random.exponential(0.25, random.integers(150, 200)))

    def crowd(random):
        return random.uniform(0.2, 0.9, random.integers(150, 200))

    assert abs(loss(with_more(junk, 1), with_more(junk, 2)).estimate) < 5
    whole = with_more(crowd, 1)
    doubtful = keeping(lambda found: np.abs(found.scores - 0.45) > 0.15)(whole)
    assert loss(doubtful, whole).estimate > 10


@pytest.mark.parametrize("scores", [(0.5, 1), (2, 600)])
def test_a_flood_of_confident_boxes_is_a_loss_though_the_reference_was_cut_high(scores):
    cut = keeping(lambda found: found.scores >= 0.5)
    flooded = with_more(lambda random: random.uniform(*scores, 300), 1)
    assert loss(cut(flooded), cut(REFERENCE)).low > 20
