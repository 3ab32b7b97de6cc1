import numpy as np
import pytest
from scipy.ndimage import zoom

from samesight import Results, SegmentationMap, compare
from samesight.benchmarks import faults
from samesight.core.results import ImageInfo


def segment(noise=0.0, near_ties=None, images=20):
    logits = np.random.default_rng(0).normal(0, 1, (images, 5, 6, 8))
    logits += noise * np.random.default_rng(1).normal(0, 0.02, logits.shape)
    maps = zoom(logits, (1, 1, 16, 16), order=1).argmax(1)
    return Results(
        by_image={key: SegmentationMap(classes, near_ties) for key, classes in enumerate(maps)},
        images={key: ImageInfo(4, 3 if key % 4 else 5) for key in range(images)},
    )


@pytest.fixture(scope="module")
def reference():
    return segment()


@pytest.fixture(scope="module")
def port():
    return segment(1)


@pytest.mark.parametrize(("precision", "noise"), [("fp32", 0.002), ("fp16", 0.12), (None, 1)])
def test_wavering_borders_are_the_same(reference, precision, noise):
    verdict = compare(reference, segment(noise), precision=precision)
    assert verdict.same, verdict.reasons


@pytest.mark.parametrize("fault", faults.IN_MAPS)
def test_a_fault_is_found(reference, port, fault):
    faulty = faults.IN_MAPS[fault](port)
    assert compare(reference, faulty).status == "different"
    assert compare(segment(near_ties=0.2), faulty).status == "different"


def test_many_pixels_may_change_only_where_many_were_nearly_tied(reference):
    assert compare(reference, segment(6), precision="bf16").status == "different"
    assert compare(segment(near_ties=0.02), segment(6), precision="bf16").status == "different"
    assert compare(segment(near_ties=0.2), segment(6), precision="bf16").same


@pytest.mark.parametrize(
    ("step", "way"), [((0, 1), "right"), ((0, -1), "left"), ((1, 0), "down"), ((-1, 0), "up")]
)
def test_a_one_pixel_shift_of_one_map_is_named(reference, step, way):
    classes = reference.by_image[0].classes
    shifted = np.roll(np.pad(classes, 1, "edge"), step, (0, 1))[1:-1, 1:-1]
    [finding] = compare(SegmentationMap(classes), SegmentationMap(shifted)).findings[0]
    assert finding.text.startswith(f"the map moved {way}")


def test_a_new_patch_far_from_any_border_is_found():
    classes = np.zeros((100, 100), int)
    classes[:, 80:] = 1
    patched = classes.copy()
    patched[10:30, 10:30] = 1
    [finding] = compare(SegmentationMap(classes), SegmentationMap(patched), precision="bf16").findings[0]
    assert finding.difference == "other_regions"


@pytest.mark.parametrize(("other", "difference"), [([[0, 1, 1]], "other_shape"), ([[0, -1]], "not_finite")])
def test_a_broken_map_differs(other, difference):
    verdict = compare(SegmentationMap([[0, 1]]), SegmentationMap(other))
    assert (verdict.status, verdict.findings[0][0].difference) == ("different", difference)


def test_maps_of_one_class_prove_nothing():
    blank = SegmentationMap(np.zeros((9, 9), int))
    assert compare(blank, blank).status == "could not tell"


def test_the_loss_grows_with_the_noise_to_all_of_the_metric(reference):
    losses = [compare(reference, segment(noise), causes=False).loss for noise in (0, 6, 30, 3000)]
    assert {loss.metric for loss in losses} == {"mean IoU"}
    assert losses[0].high == 0 < losses[1].estimate < 5 < losses[2].estimate < 60 < losses[3].estimate


def test_a_class_that_is_erased_in_most_maps_is_no_noise():
    maps = np.zeros((40, 128, 128), int)
    for key, classes in enumerate(maps):
        classes[:, 60 + key :], classes[10:35, key : key + 25] = 1, 2
    erased = np.where(maps == 2, 0, maps)
    erased[0] = maps[0]
    verdict = compare(*([*map(SegmentationMap, side)] for side in (maps, erased)), causes=False)
    assert "The candidate lacks class 2 in 39 of 40 images." in verdict.faults
    assert verdict.loss.estimate > 20


def test_a_large_map_is_judged_by_some_of_its_rows_as_a_small_one_is_by_all():
    classes = np.zeros((100, 100), np.uint8)
    classes[:, 80:] = 1
    patched = classes.copy()
    patched[10:30, 10:30], patched[:50, 79], patched[50:, 80] = 1, 1, 0
    sizes = []
    for factor in (6, 30):
        maps = (SegmentationMap(side.repeat(factor, 0).repeat(factor, 1)) for side in (classes, patched))
        [finding] = compare(*maps, precision="bf16", causes=False).findings[0]
        sizes.append(finding.errors["tolerances"])
    assert sizes[0] > 1
    assert sizes[1] == pytest.approx(sizes[0], rel=0.05)


@pytest.mark.parametrize(("count", "has_fault"), [(1, False), (12, True)])
def test_under_large_noise_one_map_may_move_but_not_many(count, has_fault):
    reference, port = segment(images=50), segment(8, images=50)
    moved = {
        key: SegmentationMap(np.pad(reference.by_image[key].classes, ((0, 1), (0, 0)), "edge")[1:])
        for key in range(count)
    }
    verdict = compare(reference, Results(by_image={**port.by_image, **moved}), precision="int8")
    assert verdict.findings[0][0].difference == "moved"
    assert bool(verdict.faults) == has_fault, verdict.faults
