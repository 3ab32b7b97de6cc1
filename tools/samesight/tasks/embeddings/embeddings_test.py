import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import samesight
from samesight import Results, SamesightError, compare
from samesight.core.task import Scene, task_of
from samesight.datasets.packing import pack, unpack
from samesight.tasks.embeddings import neighbours
from samesight.tasks.embeddings.result import Embedding, directions
from samesight.tasks.store import save_results

WIDTH = 64


def vectors(noise=0.0, count=60, common=1.0, seed=0):
    """In groups of three alike. common: the part that all the images share."""
    random = np.random.default_rng(seed)
    groups = random.normal(size=(count, WIDTH))[np.arange(count) // 3]
    clean = common * random.normal(size=WIDTH) + groups + 0.7 * random.normal(size=(count, WIDTH))
    return clean + noise * random.normal(size=clean.shape)


def judged(first, second, **options):
    return compare([*map(Embedding, first)], [*map(Embedding, second)], **options)


@pytest.mark.parametrize(
    ("precision", "noise"), [("fp32", 1e-5), ("fp16", 0.004), ("bf16", 0.02), (None, 0.05), ("int8", 0.3)]
)
def test_a_sound_port_is_the_same(precision, noise):
    for seed in range(3):
        verdict = judged(vectors(seed=seed), vectors(noise, seed=seed), precision=precision)
        assert verdict.same, verdict


def test_a_shift_is_measured_by_how_far_apart_the_images_lie():
    verdict = judged(vectors(common=10), vectors(0.1, common=10), precision="fp16")
    assert verdict.faults and verdict.measures["least_cosine"] > 0.9999
    assert judged(vectors(), vectors(0.006), precision="fp16").same


def test_a_large_shift_of_unknown_precision_is_not_the_same():
    verdict = judged(vectors(), vectors(0.3))
    assert verdict.status == "could not tell" and "--precision" in verdict.reasons[0]


@pytest.mark.parametrize("count", [1, 3])
def test_a_few_images_show_a_fault_but_no_loss(count):
    assert judged(vectors(count=count), vectors(0.002, count), precision="fp16").same
    assert judged(vectors(count=count), vectors(0.1, count), precision="fp16").faults
    assert judged(vectors(count=count), vectors(0.2, count), precision="int8").status == "could not tell"


def test_a_port_may_normalise_which_is_said():
    verdict = judged(vectors(), directions(vectors()), precision="fp32")
    assert verdict.same and "Only the candidate's vectors are L2-normalised" in str(verdict)


def test_neighbours_that_were_tied_may_change_at_no_loss():
    first = vectors()
    first[:3] = 9 * np.eye(WIDTH)[0] + [np.zeros(WIDTH), np.eye(WIDTH)[1], 1.001 * np.eye(WIDTH)[2]]
    second = first.copy()
    second[1, 1] = 1.002
    verdict = judged(first, second, precision="fp16")
    assert verdict.same and verdict.loss.estimate == 0
    assert verdict.findings[0][0].difference == "neighbour_tie"
    rows = task_of("embeddings").draw(Scene({}, verdict.findings[0], [], str))["neighbours"]
    assert [[key for key, _ in own[:2]] for own in rows.values()] == [[1, 2], [2, 1]]
    assert rows["reference"][0][1] == pytest.approx(9 / np.hypot(9, 1), abs=1e-4)


@pytest.mark.parametrize("noise", [0.5, 1.5, 3])
def test_the_loss_is_near_that_of_the_groups(noise):
    sides = vectors(count=600), vectors(noise, 600)
    cosines = [directions(side) @ directions(side).T - 2 * np.eye(600) for side in sides]
    recall = [np.mean(each.argmax(axis=1) // 3 == np.arange(600) // 3) for each in cosines]
    loss = judged(*sides, precision="int8", causes=False).loss
    assert loss.estimate == pytest.approx(100 * (1 - recall[1] / recall[0]), rel=0.3, abs=5)


@given(st.integers(2, 12), st.integers(0, 99))
def test_blocks_find_what_the_whole_table_shows(count, seed):
    sides = directions(np.random.default_rng(seed).normal(size=(2, count, 3)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbours, "_BLOCK", 5)
        near = neighbours.neighbourhood(sides, 0.5)
    tables = sides @ sides.transpose(0, 2, 1) - 3 * np.eye(count)
    np.testing.assert_array_equal(near.nearest, np.argsort(-tables)[..., : min(3, count - 1)])
    np.testing.assert_allclose(near.cosines[0, 1], np.take_along_axis(tables[0], near.nearest[1], 1))
    own, other = np.triu(tables >= 0.5)
    assert near.above == ((own & other).sum(), (own & ~other).sum(), (other & ~own).sum())


def test_a_large_set_is_searched_in_a_sample_and_weighed_whole(monkeypatch):
    monkeypatch.setattr(neighbours, "_MOST_SEARCHED", 40)
    second = vectors()
    second[np.setdiff1d(np.arange(60), neighbours.searched(60))[0]] *= -1
    verdict = judged(vectors(), second, causes=False)
    assert verdict.faults and "a sample of 40 distinct images, 40 keep" in str(verdict)


def test_near_copies_are_not_each_others_neighbours():
    frames = np.repeat(vectors(count=6), 10, axis=0) + np.random.default_rng(0).normal(0, 0.001, (60, WIDTH))
    assert "Among 6 distinct images" in str(judged(frames, frames))


def as_bytes(values):
    return np.round(values / np.abs(values).max() * 127).astype(np.int8)


FAULTS = [
    ("dimension_order", lambda x: x.reshape(len(x), 4, -1).swapaxes(1, 2).reshape(x.shape)),
    ("dimensions_truncated", lambda x: x[:, :16]),
    ("dimensions_truncated", lambda x: x * (np.arange(WIDTH) < 16)),
    ("embedding_offset", lambda x: x - x.mean(axis=0)),
    ("output_scale", lambda x: x * 1.3),
    ("output_scale", lambda x: x + 2),
    ("output_quantisation", as_bytes),
    ("output_quantisation", lambda x: as_bytes(x).view(np.uint8) * 0.05),
    ("wrong_image", lambda x: np.roll(x, -1, axis=0)),
    ("wrong_image", lambda x: x[np.arange(len(x)) // 4 * 4]),
]


@pytest.mark.parametrize(("precision", "noise"), [("bf16", 0.005), ("int8", 0.05)])
@pytest.mark.parametrize(("cause", "fault"), FAULTS)
def test_a_fault_is_named(cause, fault, precision, noise):
    verdict = judged(vectors(), fault(vectors(noise)), precision=precision)
    assert [each.id for each in verdict.causes if each.complete] == [cause]
    assert judged(fault(vectors(noise)), vectors(), precision=precision, causes=False).faults


def test_unrelated_embeddings_have_no_cause():
    verdict = judged(vectors(), vectors(seed=1), precision="int8")
    assert verdict.faults and not verdict.causes


@pytest.mark.parametrize("value", [np.nan, np.inf, 0])
def test_one_broken_vector_is_a_fault(value):
    second = vectors()
    second[7] = value
    assert judged(vectors(), second, precision="fp16").faults


@pytest.mark.parametrize("change", [lambda x: 2 * x, lambda x: x[::-1], directions])
def test_the_noise_of_int8_excuses_no_vector_that_is_another(change):
    second = vectors(0.2)
    second[7] = change(second[7])
    assert judged(vectors(), second, precision="int8").faults
    assert judged(second, vectors(), precision="int8").faults


@pytest.mark.parametrize("change", [lambda x: 0 * x, lambda x: x[:, ::-1]])
def test_the_noise_of_int8_hides_no_dimensions_that_are_lost(change):
    second = vectors(0.2)
    second[:, 10:14] = change(second[:, 10:14])
    assert judged(vectors(), second, precision="int8").faults[-1].startswith("In 4 of 64 dimensions")


def test_a_large_constant_dimension_may_hold_most_of_the_rounding():
    first, second = vectors(), vectors(0.005)
    first[:, 0], second[:, 0] = 12, 12 + np.random.default_rng(0).normal(0, 0.1, 60)
    assert judged(first, second, precision="bf16").same


def test_zeros_prove_nothing():
    assert judged(np.zeros((2, 8)), np.zeros((2, 8))).status == "could not tell"


def test_an_embedding_is_stored_whole(tmp_path):
    given = Embedding(vectors()[:1], "the first token of y")
    save_results(Results(by_image={0: given}), tmp_path / "vectors.json")
    for stored in (unpack(pack(given)), samesight.load_results(tmp_path / "vectors.json").by_image[0]):
        assert (stored.vector.tolist(), stored.pooling) == (given.vector.tolist(), given.pooling)


@pytest.mark.parametrize("given", ["text", 1.0, [], np.zeros((2, 3))])
def test_what_is_no_vector_is_refused(given):
    with pytest.raises(SamesightError, match="an embedding"):
        Embedding(given)
