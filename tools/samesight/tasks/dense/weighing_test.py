import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from scipy import ndimage
from scipy.special import expit, logit
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from samesight import SamesightError, compare
from samesight.core.task import Scene
from samesight.tasks.dense.result import QUANTITIES, DenseMap
from samesight.tasks.dense.task import DenseTask

TASK, HEIGHT, WIDTH = DenseTask(), 72, 96


def field(seed, sigma, channels=()):
    noise = np.random.default_rng(seed).normal(size=(HEIGHT, WIDTH, *channels))
    smooth = ndimage.gaussian_filter(noise, sigma, axes=(0, 1))
    return smooth / smooth.std()


def output(quantity, key, noise):
    """noise: 1 is about what bf16 does."""
    rounding = noise * field([key, 1], 1)
    if quantity == "depth":
        return np.exp(0.5 * field(key, 8) + (field([key, 2], 6) > 0.5) + 0.005 * rounding)
    if quantity == "matte":
        return expit(12 * (field(key, 7) - 0.4) + 0.1 * rounding)
    colours = 0.12 * field(key, 2)[..., None] + 0.08 * field([key, 2], 6, (3,))
    return (0.5 + colours + 0.003 * rounding[..., None]).clip(0, 1)


def side(quantity, noise=0.0, change=np.asarray, images=12):
    return [DenseMap(change(output(quantity, key, noise)), quantity) for key in range(images)]


def enlarged(plane, size):
    return np.asarray(Image.fromarray(plane.astype(np.float32)).resize(size, Image.Resampling.BILINEAR))


@pytest.mark.parametrize("quantity", QUANTITIES)
@pytest.mark.parametrize(("precision", "noise"), [("fp32", 0.01), ("fp16", 0.15), ("int8", 4), (None, 4)])
def test_rounding_is_the_same(quantity, precision, noise):
    verdict = compare(side(quantity), side(quantity, noise), precision=precision)
    assert verdict.same, verdict
    assert verdict.loss.metric == {"depth": "delta-1", "matte": "IoU", "image": "SSIM"}[quantity]


def as_bytes(x):
    return (x * 255).round()


FAULTS = {
    "flipped": ("depth", np.fliplr, "mask_flip"),
    "transposed": ("image", lambda x: x.swapaxes(0, 1), "mask_flip"),
    "moved": ("matte", lambda x: ndimage.shift(x, (0, 3), order=0, mode="nearest"), "mask_shift"),
    "moved a pixel": ("image", lambda x: np.roll(x, -1, 0), "mask_shift"),
    "moved half a pixel": (
        "matte",
        lambda x: ndimage.shift(x, (0.5, 0), order=1, mode="nearest"),
        "mask_shift",
    ),
    "padded": ("matte", lambda x: np.pad(x, ((12, 12), (0, 0))), "mask_scale"),
    "padded and stretched": (
        "depth",
        lambda x: enlarged(np.pad(x, ((0, 24), (0, 0)), constant_values=1), (WIDTH, HEIGHT)),
        "mask_scale",
    ),
    "planes read as pixels": ("image", lambda x: np.moveaxis(x, 2, 0).reshape(x.shape), "output_layout"),
    "pixels read as planes": (
        "image",
        lambda x: np.moveaxis(x.reshape(3, HEIGHT, WIDTH), 0, 2),
        "output_layout",
    ),
    "sides exchanged": ("matte", lambda x: x.reshape(WIDTH, HEIGHT), "output_layout"),
    "bgr": ("image", lambda x: x[..., ::-1], "output_channels"),
    "a gain": ("depth", lambda x: 1.05 * x, "output_scale"),
    "less contrast": ("image", lambda x: x / 4 + 0.5, "output_scale"),
    "halved": ("matte", lambda x: x / 2, "output_scale"),
    "not dequantised": ("matte", lambda x: as_bytes(x) - 128, "output_quantisation"),
    "another zero point": ("image", lambda x: (as_bytes(x) + 12) / 255, "output_quantisation"),
    "signed bytes": ("matte", lambda x: (as_bytes(x) - 128) % 256 / 255, "output_quantisation"),
    "inverted": ("matte", lambda x: 1 - x, "map_inverted"),
    "disparity": ("depth", lambda x: 3 / x, "inverse_depth"),
    "logits": ("matte", lambda x: logit(x.clip(1e-9, 1 - 1e-9)), "score_transform"),
    "two sigmoids": ("matte", expit, "score_transform"),
    "flipped and inverted": ("matte", lambda x: 1 - x[::-1], "map_inverted mask_flip"),
    "gamma": ("image", lambda x: x**2.2, None),
    "gray": ("image", lambda x: np.dstack([x.mean(axis=2)] * 3), None),
    "a patch": (
        "depth",
        lambda x: x * np.pad(np.full((9, 12), 3), ((9, 54), (12, 72)), constant_values=1),
        "",
    ),
    "thickened": ("matte", lambda x: ndimage.grey_dilation(x, 5), ""),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found_from_either_side_and_named(name):
    quantity, change, causes = FAULTS[name]
    sides = side(quantity), side(quantity, 0.15, change)
    verdict = compare(*sides, precision="fp16")
    assert verdict.faults
    # A scrambled reference is implausible, and then no port is blamed.
    assert compare(*sides[::-1], precision="fp16", causes=False).faults or TASK.implausible(sides[1][0], None)
    assert sorted(cause.id for cause in verdict.causes) == (causes or "").split()
    assert all(cause.complete for cause in verdict.causes)


@pytest.mark.parametrize("name", [name for name, (*_, cause) in FAULTS.items() if cause != ""])
def test_the_noise_of_int8_hides_no_fault_that_goes_one_way(name):
    quantity, change, _ = FAULTS[name]
    assert compare(side(quantity), side(quantity, 2, change), precision="int8", causes=False).exit_status == 1


@pytest.mark.parametrize(("change", "words"), [(np.fliplr, "flipped"), (lambda x: 0.85 * x, "highest")])
def test_noise_hides_no_fault_in_mattes_that_are_mostly_empty(change, words):
    def specks(noise, change):
        return side("matte", noise, lambda x: change(np.pad(x[:24, :32], ((0, 200), (0, 200)))), 20)

    assert words in "".join(compare(specks(0, np.asarray), specks(20, change), precision="int8").faults)


def test_a_band_does_not_widen_its_own_tolerance():
    banded = side("depth", 0.15, lambda x: x * np.where(np.arange(HEIGHT) < 9, 1.6, 1)[:, None])
    assert compare(side("depth"), banded, causes=False).faults


def test_a_hard_mask_may_lose_and_gain_pixels_along_its_edge():
    masks = side("matte", 0, lambda x: x > 0.5), side("matte", 3, lambda x: x > 0.5)
    verdict = compare(*masks, precision="fp16")
    assert verdict.same
    assert 0.015 < np.mean([own.errors["iou_error"] for [own] in verdict.findings.values()]) < 0.03


@pytest.mark.parametrize(
    ("quantity", "first", "second"),
    [
        ("image", np.asarray, lambda x: as_bytes(x) / 255),
        ("image", lambda x: 255 * x, lambda x: np.floor(255 * x)),
        ("image", lambda x: 1.3 * x - 0.1, lambda x: (1.3 * x - 0.1).clip(0, 1)),
        ("matte", lambda x: 30 * x - 15, lambda x: 30.3 * x - 15.1),
        ("depth", lambda x: np.where(x > 3, np.inf, x), lambda x: np.where(x > 3, np.inf, x)),
        ("depth", np.asarray, lambda x: ndimage.zoom(x, 4, order=1)),
        ("matte", np.asarray, lambda x: enlarged(x, (640, 427))),
    ],
    ids=["bytes", "cut to bytes", "clipped", "logits", "sky", "corners aligned", "at the image's size"],
)
def test_harmless_ways_to_end_are_the_same(quantity, first, second):
    verdict = compare(side(quantity, 0, first, 6), side(quantity, 0, second, 6), precision="fp32")
    assert verdict.same, verdict


def test_a_map_that_is_too_coarse_is_no_match():
    assert compare(side("matte"), side("matte", 0, lambda x: enlarged(x, (12, 9))), precision="fp32").faults


@pytest.mark.parametrize(
    ("other", "difference"),
    [
        (DenseMap(np.ones((8, 8)), "image"), "other_shape"),
        (DenseMap(np.ones((4, 4, 3)), "image"), "other_shape"),
        (DenseMap(np.eye(4), "depth"), "other_shape"),
        (DenseMap(np.eye(4), "image", (0, 0, 0.5, 1)), "other_shape"),
        (DenseMap(np.where(np.eye(4), np.nan, 0), "image"), "not_finite"),
        (DenseMap(np.where(np.eye(4), 1e38, 0), "image"), "other_values"),
    ],
)
def test_a_broken_map_differs(other, difference):
    verdict = compare(DenseMap(np.eye(4), "image"), other)
    assert (verdict.status, verdict.findings[0][0].difference) == ("different", difference)


def test_empty_mattes_prove_nothing_and_hide_nothing():
    empty = [DenseMap(np.full((HEIGHT, WIDTH), 1e-4 * key), "matte") for key in range(30)]
    assert compare(empty, empty).status == "could not tell"
    assert compare([*side("matte"), *empty], [*empty[:12], *empty]).status == "different"


def test_psnr_and_ssim_are_the_fields():
    first, second = (output("image", 0, noise) for noise in (0, 12))
    [found] = compare(DenseMap(first, "image"), DenseMap(second, "image"), causes=False).findings[0]
    assert f"PSNR {peak_signal_noise_ratio(first, second, data_range=1):.1f} dB" in found.text
    similarity = structural_similarity(first, second, data_range=1, channel_axis=2)
    assert found.errors["ssim_error"] == pytest.approx(1 - similarity, rel=0.2)


@pytest.mark.parametrize("quantity", QUANTITIES)
def test_the_loss_grows_with_the_noise(quantity):
    losses = [compare(side(quantity), side(quantity, noise), causes=False).loss for noise in (0, 4, 20, 200)]
    assert losses[0].high == 0 < losses[1].estimate < 3
    assert losses[1].estimate < losses[2].estimate < losses[3].estimate > 40


def test_a_matte_loses_less_than_it_disagrees():
    verdict = compare(side("matte"), side("matte", 10), causes=False)
    assert (
        verdict.loss.estimate
        < 100 * np.mean([own.errors["iou_error"] for [own] in verdict.findings.values()]) / 2
    )


PLANES = arrays(np.float32, array_shapes(min_dims=2, max_dims=2, max_side=5), elements=st.floats(width=32))


@settings(max_examples=50)
@given(PLANES, st.sampled_from(["depth", "image"]))
def test_a_file_keeps_eleven_bits_and_what_is_not_finite(values, quantity):
    kept = TASK.from_json(TASK.to_json(DenseMap(values, quantity, (0, 0.25, 1, 0.75))))
    largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    np.testing.assert_allclose(kept.values, values, rtol=2**-11, atol=float(largest) * 2**-37 + 2e-45)
    assert (kept.quantity, kept.window) == (quantity, (0, 0.25, 1, 0.75))


@settings(max_examples=50)
@given(PLANES, PLANES, st.sampled_from(QUANTITIES))
def test_any_two_maps_are_judged_alike_in_either_order_and_drawn(first, second, quantity):
    maps = DenseMap(first, quantity), DenseMap(second, quantity)
    assert bool(compare(*maps).faults) == bool(compare(*maps[::-1], causes=False).faults)
    assert 0 <= TASK.distance(*maps) <= 1
    scene = Scene(dict(zip(("reference", "candidate"), maps, strict=True)), [], [], str)
    assert all(url.startswith("data:image/") for url in TASK.draw(scene)["maps"].values())


@pytest.mark.parametrize("change", [{"shape": [4, 5]}, {"shape": [10**5, 10**5]}, {"shape": [4, 2, 2]}])
def test_a_stored_map_must_fit_its_shape(change):
    with pytest.raises(ValueError, match="a map"):
        TASK.from_json(TASK.to_json(DenseMap(np.eye(4), "matte")) | change)


@pytest.mark.parametrize(
    "arguments",
    [
        ([1, 2], "depth"),
        (np.ones((2, 2, 3)), "matte"),
        ([[1]], "flow"),
        ([["a"]], "depth"),
        ([[1]], "depth", (1, 0, 0, 1)),
    ],
)
def test_what_is_no_map_is_refused(arguments):
    with pytest.raises(SamesightError):
        DenseMap(*arguments)


def test_noise_is_implausible_and_an_empty_matte_has_no_confidence():
    noise = np.random.default_rng(0).random((HEIGHT, WIDTH))
    [matte] = side("matte", images=1)
    assert [bool(TASK.implausible(x, None)) for x in (DenseMap(noise, "depth"), matte)] == [True, False]
    assert TASK.confidence(DenseMap(noise / 100, "matte")) < 0.02 < 0.98 < TASK.confidence(matte)
