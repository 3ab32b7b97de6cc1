from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

from samesight.diagnosis.causes.deeds import deed_of
from samesight.diagnosis.causes.feeding import Photograph
from samesight.diagnosis.causes.trials import changed
from samesight.diagnosis.watching.recovery import recovered
from samesight.diagnosis.watching.sightings import Sighting, watch
from samesight.inputs.preprocess import preprocess
from samesight.inputs.settings import FILTERS, Settings, Size
from samesight.sides.pipeline import Seen
from samesight.sides.programs.saved_tensors import Call
from samesight.testing.letterbox_app import aligned_rows, exchanged_chroma
from testkit.toy_images import blotches

YOLO = Settings(size=Size(96, 96), resize="letterbox", filter="opencv-linear")
IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
CLASSIFIER = Settings(size=Size(96, 96), resize="crop", crop_fraction=0.875, **IMAGENET)


@pytest.fixture(scope="module")
def photographs(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for key, size in enumerate([(200, 110), (121, 180), (150, 140)]):
        grain = Image.fromarray(random.integers(0, 256, (40, 40, 3), np.uint8)).resize(size, Image.BICUBIC)
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 6 if key == 2 else 1
        Image.blend(blotches(*size, key), grain, 0.4).save(folder / f"{key}.png", exif=exif)
    return [Photograph(path) for path in sorted(folder.iterdir())]


def recover(photographs, own, picture=None, tensor=None, stored=False, **changes):
    done, sightings = replace(own, **changes), []
    for key, each in enumerate(photographs):
        image = each.stored if stored else each.upright
        values = preprocess(picture(image) if picture else image, done)[0][0]
        sightings.append(Sighting(key, each, tensor(values) if tensor else values, done.layout, {}, None))
    return recovered(sightings, own)


@pytest.mark.parametrize("codes", [np.array([0, 255], "u1"), np.array([-128, 127], "i1")])
def test_saved_bytes_are_the_codes_of_a_quantised_input(photographs, codes):
    call = Call({"input": np.resize(codes, (1, 8, 8, 3))}, {})
    program = SimpleNamespace(watched=lambda _: (Seen(None, None, 0), [call]))
    [seen] = watch(program, {0: photographs[0].path}, input_range=(-1, 1))
    assert np.unique(seen.tensor).tolist() == [-1, 1]


def words(found, own):
    return " ".join([*(deed_of(x, own, changed(own, found.trials)) for x in found.trials), *found.seen])


@settings(max_examples=5, deadline=None)
@given(
    st.sampled_from(FILTERS),
    st.sampled_from(["centre", "top-left"]),
    st.tuples(*[st.integers(0, 100).map(float)] * 3),
    st.sampled_from(["rgb", "bgr"]),
    st.sampled_from(["nchw", "nhwc"]),
    st.sampled_from([{}, {"scale": 1.0}, IMAGENET, {"mean": (0.3,), "std": (0.7,)}]),
)
def test_any_letterbox_is_recovered(photographs, name, position, colour, channels, layout, scaling):
    given = {"filter": name, "pad_position": position, "pad_value": colour, "channels": channels}
    found = recover(photographs, YOLO, layout=layout, **given, **scaling)
    got = changed(YOLO, found.trials)
    assert found.error < 0.6
    assert {key: getattr(got, key) for key in given} | {
        "pad_value": np.resize(got.pad_value, 3).tolist()
    } == (given | {"pad_value": list(colour)})
    assert bool(scaling) == any(trial.aspect == "scaling" for trial in found.trials)


def as_signed(values):
    return np.rint(values * 255).astype(np.uint8).view(np.int8).astype(np.float32)


@pytest.mark.thinned(3)
@pytest.mark.parametrize(
    ("own", "fault", "ids", "said"),
    [
        (YOLO, {"resize": "stretch"}, ["resize_mode"], "by a stretch; the model expects a letterbox"),
        (YOLO, {"size": Size(64, 64)}, ["input_size"], "64x64"),
        (YOLO, {"picture": exchanged_chroma}, ["uv_swap"], "U and V"),
        (YOLO, {"picture": aligned_rows}, ["row_stride"], "32 pixels"),
        (YOLO, {"picture": lambda x: x.rotate(180)}, ["image_rotation"], "upside down"),
        (YOLO, {"picture": lambda x: x.convert("L").convert("RGB")}, ["colour_transform"], "in gray"),
        (
            YOLO,
            {"picture": lambda x: x.point(lambda y: round(255 * (y / 255) ** 1.3))},
            ["colour_transform"],
            "1.3",
        ),
        (YOLO, {"stored": True}, ["exif_rotation"], "as they are stored"),
        (YOLO, {"tensor": lambda x: x[[1, 2, 0]]}, ["channel_order"], "green, blue, red for"),
        (YOLO, {"tensor": lambda x: x.transpose(1, 2, 0).reshape(x.shape)}, ["input_layout"], "order NHWC"),
        (YOLO, {"tensor": as_signed}, ["input_quantisation"], "wrong sign"),
        (YOLO, {"mean": (0.2,), "std": (0.4,)}, ["value_range"], "from -0.5 to 2;"),
        (CLASSIFIER, {"crop_fraction": 0.62}, ["resize_mode"], "the middle 62"),
        (CLASSIFIER, {"resize": "letterbox", "pad_value": (0.0,)}, ["resize_mode"], "a letterbox"),
        (CLASSIFIER, {"tensor": lambda x: x[::-1]}, ["channel_order"], "BGR"),
        (CLASSIFIER, {"channels": "bgr"}, ["channel_order"], "BGR"),
        (CLASSIFIER, {"mean": (0.0,), "std": (1.0,)}, ["normalisation"], "from 0 to 1"),
    ],
)
def test_a_fault_is_named_alone(photographs, own, fault, ids, said):
    found = recover(photographs, own, **fault)
    assert ([trial.id for trial in found.trials], found.is_whole) == (ids, True)
    assert said in words(found, own)


def test_rounding_is_no_difference(photographs):
    noise = np.random.default_rng(0).normal(0, 1 / 255, (3, 96, 96)).astype(np.float32)
    found = recover(photographs, CLASSIFIER, tensor=lambda x: x + noise / 0.225)
    assert (found.trials, found.is_whole) == ([], True)


@pytest.mark.thinned(3)
@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ({"picture": lambda x: x.crop((0, 0, 100, 100))}, "at (0, 0) of 96x96; the model expects"),
        ({"tensor": lambda x: np.where(x == np.float32(114 / 255), 114, x)}, ""),
        ({"tensor": np.zeros_like}, "gives 0 for every pixel"),
        ({"tensor": lambda x: x * np.nan}, "not finite"),
        ({"tensor": lambda x: np.random.default_rng(0).permutation(x.ravel()).reshape(x.shape)}, ""),
        ({"tensor": lambda x: (x - x.mean()) / x.std()}, ""),
        ({"picture": lambda x: x.rotate(4)}, ""),
    ],
)
def test_what_no_trial_does_is_not_taken_for_recovered(photographs, fault, said):
    found = recover(photographs, YOLO, **fault)
    assert not found.is_whole
    assert said in " ".join(found.seen)
