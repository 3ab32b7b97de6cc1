"""The part at fault where the tensors are hidden or there are several networks, and results other than boxes."""

from itertools import cycle

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import samesight
from samesight.inputs.filters import resized
from samesight.inputs.settings import Size
from samesight.testing.letterbox_app import SETTINGS, detect, with_models
from testkit.toy_images import write_images
from testkit.toy_onnx import write_onnx

# A method that was bound before the hooks came is out of their reach.
APP = """
import types, numpy as np, onnxruntime
from samesight.testing.letterbox_app import detect

network = types.SimpleNamespace(run=onnxruntime.InferenceSession({model!r}).run)
warped = lambda rows: rows + np.sin(40 * rows[:, 1:2]) * np.eye(8)[0] / 20
rescored = lambda rows: rows * (1 - np.eye(8)[4] * 0.3 * np.sin(8 * rows[:, :1] + 16 * rows[:, 1:2]).round() ** 2)

def run(pil):
    return list(detect(network, pil, {faults}))
"""
STRETCHED = {"size": 32, "resize": "stretch", "scale": 255, "threads": 1}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return with_models(tmp_path_factory.mktemp("program"))


def found(verdict):
    return verdict.status, sorted(cause.id for cause in verdict.causes), list(verdict.parts)


@pytest.mark.thinned(2)
@pytest.mark.parametrize(
    ("port", "faults", "expected"),
    [
        ("quantised.onnx", "", ("same", [], [])),
        ("damaged.onnx", "", ("different", [], ["network"])),
        ("other_anchors.onnx", "", ("different", [], ["network"])),
        ("model.onnx", "table=warped", ("different", [], ["output"])),
        ("model.onnx", "table=rescored", ("different", [], ["output"])),
        (
            "model.onnx",
            "table=warped, tensor=lambda x: x[:, ::-1].copy()",
            ("different", ["channel_order"], ["output"]),
        ),
    ],
)
def test_the_file_that_a_program_names_shows_the_part(folder, tmp_path, port, faults, expected):
    (tmp_path / "app.py").write_text(APP.format(model=str(folder / port), faults=faults))
    against = f"predict:{tmp_path}/app.py:run"
    assert (
        found(samesight.check(folder / "model.onnx", folder / "photos", against=against, **SETTINGS))
        == expected
    )


@pytest.mark.thinned(2)
@pytest.mark.parametrize(
    ("port", "faults", "expected"),
    [
        ("model.onnx", "tensor=lambda x: x * 255", ["value_range"]),
        ("model.onnx", "tensor=lambda x: x[:, ::-1] * 255", ["channel_order", "value_range"]),
        # It rightly gets bytes, so its scaling is no fault.
        ("takes_bgr_bytes.onnx", "tensor=lambda x: x * 255", ["channel_order"]),
        ("damaged.onnx", "tensor=lambda x: x * 255", ["value_range"]),
    ],
)
def test_between_two_programs_the_ports_file_proves_a_fault_of_scaling(
    folder, tmp_path, port, faults, expected
):
    watched = APP.replace("types.SimpleNamespace(run=", "(").replace(").run)", "))")
    (tmp_path / "original.py").write_text(watched.format(model=str(folder / "model.onnx"), faults=""))
    (tmp_path / "app.py").write_text(watched.format(model=str(folder / port), faults=faults))
    original, app = (f"predict:{tmp_path}/{name}.py:run" for name in ("original", "app"))
    verdict = samesight.check(original, folder / "photos", against=app)
    assert (verdict.same, found(verdict)[1]) == (False, expected)
    assert all(cause.inputs for cause in verdict.causes)


@pytest.mark.parametrize(
    ("port", "settings", "parts"),
    [("damaged.onnx", {}, ["network"]), ("damaged.onnx", {"pad_value": 0}, []), ("model.onnx", {}, [])],
)
def test_two_files_that_get_the_same_pixels_differ_in_their_networks(folder, port, settings, parts):
    verdict = samesight.check(
        folder / "model.onnx", folder / "photos", against=folder / port, against_set=settings, **SETTINGS
    )
    assert found(verdict) == ("same" if port == "model.onnx" else "different", [], parts)


def small_network(path, ending, shape):
    weights = ", ".join(map(str, np.random.default_rng(0).normal(0, 1, 81).round(3)))
    graph = f"""(float[1, 3, 32, 32] x) => (float[{shape}] y)
    <float[3, 3, 3, 3] w = {{{weights}}}, float half = {{0.5}}> {{
        centred = Sub(x, half)
        planes = Conv<pads = [1, 1, 1, 1]>(centred, w)
        {ending}
    }}"""
    session = onnxruntime.InferenceSession(write_onnx(path, graph))

    def run(image, name="bilinear", order=1):
        pixels = np.asarray(resized(image, Size(32, 32), name), np.float32)[..., ::order]
        return session.run(None, {"x": pixels.transpose(2, 0, 1)[None] / 255})[0]

    return run


@pytest.mark.parametrize(
    ("fault", "part"), [("order", "input"), ("ending", "network"), ("classes", "output")]
)
def test_a_second_network_is_followed_too(folder, tmp_path, fault, part):
    detector = onnxruntime.InferenceSession(folder / "model.onnx")

    def program(name, order=1, ending="Identity", classes=0):
        classify = small_network(tmp_path / name, f"y = {ending}(planes)", "1, 3, 32, 32")

        def run(pil):
            rows = list(detect(detector, pil))
            crop = pil.crop((0, 0, 40, 40)) if order == 1 else pil.crop((20, 20, 60, 60))
            ranks = np.argsort(classify(crop).ravel()[::97])
            return [
                row | {"category_id": int(ranks[(place * (1 + classes) + classes) % 32])}
                for place, row in enumerate(rows)
            ]

        return run

    faults = {"order": {"order": -1}, "ending": {"ending": "Neg"}, "classes": {"classes": 2}}[fault]
    verdict = samesight.check(program("a.onnx"), folder / "photos", against=program("b.onnx", **faults))
    assert found(verdict) == ("different", [], [part])


def test_raw_tensors_may_come_from_another_librarys_bilinear_filter_unless_one_is_stated(tmp_path):
    for path in write_images(tmp_path, [(130, 90)] * 6):
        grain = np.random.default_rng(int(path.stem)).normal(0, 30, (90, 130, 3))
        Image.fromarray((np.asarray(Image.open(path)) + grain).clip(0, 255).astype(np.uint8)).save(path)
    run = small_network(tmp_path / "model.onnx", "y = Identity(planes)", "1, 3, 32, 32")

    def check(order=1, **stated):
        against = lambda pil: run(pil, "opencv-linear", order)  # noqa: E731
        return samesight.check(tmp_path / "model.onnx", tmp_path, against=against, **STRETCHED, **stated)

    assert (found(verdict := check()), "--filter opencv-linear" in str(verdict)) == (("same", [], []), True)
    assert found(check(filter="bilinear")) == ("different", ["resize_filter"], [])
    assert found(check(order=-1)) == ("different", ["channel_order"], [])


@pytest.mark.parametrize(
    ("least", "expected"), [(0, ("same", [], [])), (0.6, ("different", ["score_threshold"], []))]
)
def test_a_threshold_on_a_class_map_is_named(tmp_path, least, expected):
    write_images(tmp_path, [(32, 32)] * 12)
    run = small_network(tmp_path / "model.onnx", "y = Softmax<axis = 1>(planes)", "1, 3, 32, 32")

    def app(pil):
        [planes] = run(pil)
        return {"class_map": planes.argmax(axis=0) * (planes.max(axis=0) > least)}

    verdict = samesight.check(
        tmp_path / "model.onnx", tmp_path, against=app, decoder="segmentation", **STRETCHED
    )
    assert found(verdict) == expected


def test_nearly_blank_maps_are_not_put_on_another_fault_that_blanks_them(tmp_path):
    write_images(tmp_path, [(32 + key, 32) for key in range(8)])
    small_network(tmp_path / "model.onnx", "y = Softmax<axis = 1>(planes)", "1, 3, 32, 32")

    def app(pil):
        classes = np.zeros(pil.size[::-1], int)
        classes[:5, pil.width - 32 :][:, :5] = 1
        return {"class_map": classes}

    verdict = samesight.check(
        tmp_path / "model.onnx", tmp_path, against=app, decoder="segmentation", **STRETCHED
    )
    assert (found(verdict), "likely in the input" in str(verdict)) == (("different", [], []), False)


@pytest.fixture
def embed(tmp_path):
    write_images(tmp_path, [(90, 60), (60, 80)] * 6)
    small_network(tmp_path / "model.onnx", "y = Flatten(planes)", "1, 3072")
    run = onnxruntime.InferenceSession(tmp_path / "model.onnx").run
    settings = STRETCHED | {"resize": "crop", "crop_fraction": 0.8, "decoder": "embedding"}

    def check(cropped):
        def app(pil):
            pixels = np.asarray(cropped(pil), np.float32).transpose(2, 0, 1)[None] / 255
            return {"embedding": run(None, {"x": pixels})[0][0].tolist()}

        return samesight.check(tmp_path / "model.onnx", tmp_path, against=app, **settings)

    return check


def test_a_stretch_before_the_models_own_crop_is_named(embed):
    verdict = embed(lambda pil: pil.resize((40, 40), Image.Resampling.BILINEAR).crop((4, 4, 36, 36)))
    assert (found(verdict), verdict.causes[0].flags) == (
        ("different", ["resize_mode"], []),
        ("--resize=stretch",),
    )


def test_images_that_a_centre_crop_need_not_resize_show_a_fault_of_resizing(embed):
    def cropped(pil):
        sheared = pil.transform(pil.size, Image.Transform.AFFINE, (1, 0.3, 0, 0, 1, 0))
        return (pil if pil.size == (40, 40) else sheared.resize((40, 40))).crop((4, 4, 36, 36))

    assert "agrees on images that already have the input's size" in str(embed(cropped))


def test_a_random_crop_is_no_quantisers_noise(embed):
    corners = cycle([(14, 4), (12, 3), (13, 5), (15, 3), (14, 5)])

    def cropped(pil):
        size, order = ((60, 40), 1) if pil.width > pil.height else ((40, 53), -1)
        left, top = next(corners)[::order]
        top -= 3 * (order < 0)
        return pil.resize(size, Image.Resampling.BILINEAR).crop((left, top, left + 32, top + 32))

    verdict = embed(cropped)
    assert (verdict.status, "from run to run" in str(verdict)) == ("different", True)


def test_an_embedding_is_judged_as_one(tmp_path):
    write_images(tmp_path, [(32, 32)] * 12)
    run = small_network(tmp_path / "model.onnx", "y = Flatten(planes)", "1, 3072")
    verdict = samesight.check(
        tmp_path / "model.onnx",
        tmp_path,
        against=lambda pil: {"embedding": run(pil)[0].tolist()},
        **STRETCHED,
    )
    assert (verdict.status, verdict.reference.kind) == ("same", "embeddings")
