"""Differences that a decoder, a file's form or an image's would keep out of the comparison."""

import json
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import samesight
from samesight import SamesightError
from samesight.tasks.detections.coco import to_coco
from samesight.testing.scenes import detect
from testkit.toy_images import blotches, write_images
from testkit.toy_onnx import write_onnx

SIDE = 16


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    write_images(folder, [(64, 48)] * 20)
    return folder


def head(path, width, body, outputs=None):
    """body: from z, which is a row of that width with values around 0, to the outputs."""
    weights = np.random.default_rng(0).normal(0, 0.05, 3 * SIDE * SIDE * width).round(3)
    numbers = {"k0": 0, "k2": 2, "k8": 8, "k20": 20, "k60": 60}
    constants = ", ".join(f"float {name} = {{{value}}}" for name, value in numbers.items())
    graph = f"""(float[1, 3, {SIDE}, {SIDE}] x) => ({outputs or f"float[1, {width}] y"})
    <float[{3 * SIDE * SIDE}, {width}] w = {{{", ".join(map(str, weights))}}}, {constants},
     float[4] quarters = {{1, 0.25, 0.25, 0.25}}> {{
        flat = Flatten(x)
        z = MatMul(flat, w)
        {body}
    }}"""
    return write_onnx(path, graph)


AGE = "s = Sigmoid(z) t = Mul(s, k60) {} = Add(t, k20)"
BOTH = "float[1, 10] logits, float[1, 10] embedding"
HEADS = {
    "an age that is doubled": (1, AGE.format("y"), AGE.format("u") + " y = Mul(u, k2)"),
    "labels whose logits are all lower": (10, "y = Identity(z)", "y = Sub(z, k8)"),
    "a box that is quartered": (4, AGE.format("y"), AGE.format("u") + " y = Mul(u, quarters)"),
    "an embedding of NaN": (
        10,
        "logits = Identity(z) embedding = Neg(z)",
        "logits = Identity(z) n = Mul(z, k0) embedding = Div(n, n)",
        BOTH,
    ),
    "another embedding": (
        10,
        "logits = Identity(z) embedding = Neg(z)",
        "logits = Identity(z) embedding = Identity(z)",
        BOTH,
    ),
}


@pytest.mark.parametrize("name", HEADS)
def test_a_decoder_hides_no_difference_in_the_outputs(tmp_path, photos, name):
    width, own, faulty, *outputs = HEADS[name]
    model, port = (
        head(tmp_path / f"{side}.onnx", width, body, *outputs) for side, body in enumerate((own, faulty))
    )
    assert samesight.check(model, photos, against=model).same
    for precision in (None, "int8"):
        assert samesight.check(model, photos, against=port, precision=precision, causes=False).faults
    for side in (model, port):
        samesight.run(side, photos, on="onnxruntime", out=side.with_suffix(".json"))
    assert samesight.compare(model.with_suffix(".json"), port.with_suffix(".json")).faults


def test_a_port_may_end_in_a_softmax_and_lack_an_output_which_is_named(tmp_path, photos):
    model = head(tmp_path / "a.onnx", 10, "logits = Identity(z) embedding = Neg(z)", BOTH)
    port = head(tmp_path / "b.onnx", 10, "logits = Softmax(z)", "float[1, 10] logits")
    verdict = samesight.check(model, photos, against=port)
    assert verdict.same
    assert "Only the reference has embedding" in str(verdict)


def image_model(
    path, body, output=f"float[1, 3, {SIDE}, {SIDE}] y", constants="float k4 = {4}, float half = {0.5}"
):
    return write_onnx(path, f"(float[1, 3, {SIDE}, {SIDE}] x) => ({output}) <{constants}> {{ {body} }}")


def test_a_denoiser_that_is_read_as_a_map_still_differs(tmp_path, photos):
    model = image_model(tmp_path / "a.onnx", "y = Identity(x)")
    port = image_model(tmp_path / "b.onnx", "t = Div(x, k4) y = Add(t, half)")
    assert "raw output y" in samesight.check(model, photos, against=port, decoder="segmentation").reasons[0]
    verdict = samesight.check(model, photos, against=port)
    assert (verdict.reference.kind, verdict.exit_status) == ("dense", 1)


@pytest.mark.parametrize("size", [(40, 30), (333, 250), (1300, 900)])
def test_a_map_may_be_enlarged_and_decided_inside_the_port(tmp_path, size):
    for key in range(4):
        blotches(*size, key).save(tmp_path / f"{key}.png")
    weights = ", ".join(map(str, np.random.default_rng(0).normal(0, 1, 6 * 3 * 4).round(2)))
    constants = f"float[6, 3, 2, 2] w = {{{weights}}}, float half = {{0.5}}, float[4] twice = {{1, 1, 2, 2}}"
    logits = "t = Sub(x, half) {} = Conv<strides = [2, 2]>(t, w)"
    model = image_model(tmp_path / "a.onnx", logits.format("y"), "float[1, 6, 8, 8] y", constants)
    inside = logits.format("z") + ' big = Resize<mode = "linear">(z, , twice) y = ArgMax<axis = 1>(big)'
    port = image_model(tmp_path / "b.onnx", inside, f"int64[1, 1, {SIDE}, {SIDE}] y", constants)
    verdict = samesight.check(model, tmp_path, against=port)
    assert verdict.same, verdict


def test_pictures_in_the_alpha_channel_prove_nothing(tmp_path):
    for key in range(2):
        drawing = Image.new("RGBA", (40, 30))
        drawing.putalpha(blotches(40, 30, key).convert("L"))
        drawing.save(tmp_path / f"{key}.png")
    verdict = samesight.check(head(tmp_path / "a.onnx", 10, "y = Identity(z)"), tmp_path, on="onnxruntime")
    assert (verdict.status, "alpha channel" in verdict.reasons[0]) == ("could not tell", True)


def write_png16(path, samples):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", samples.shape[1], len(samples), 16, 2 * (samples.ndim == 3), 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples)
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", header)
        + chunk(b"IDAT", zlib.compress(rows))
        + chunk(b"IEND", b"")
    )


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_twelve_bits_in_sixteen_need_a_setting_and_are_then_read_rightly(tmp_path, mode):
    model, image = image_model(tmp_path / "a.onnx", "y = Identity(x)"), blotches(40, 30, 0).convert(mode)
    image.save(tmp_path / "8.png")
    for bits in (12, 16):
        write_png16(tmp_path / f"{bits}.png", np.asarray(image).astype(int) << bits - 8)

    def seen(bits, **settings):
        results = samesight.run(
            model, tmp_path / f"{bits}.png", on="onnxruntime", decoder="tensors", **settings
        )
        return results.by_image[bits].arrays["y"].tolist()

    assert seen(12, bit_depth=12) == seen(16) == seen(8, bit_depth=12) == seen(8)
    with pytest.raises(SamesightError, match=r"12\.png has 16-bit samples .* --bit-depth"):
        seen(12)


@pytest.mark.parametrize("title", ["COCO dataset", "coco 2017", "Model v3 (final)", "coco"])
def test_a_title_above_the_class_names_shifts_none(tmp_path, photos, title):
    (tmp_path / "names.txt").write_text(
        "\n".join([title, *(f"kind {letter}" for letter in "abcdefghijklmnopqrst")])
    )
    with pytest.raises(SamesightError, match="title"):
        samesight.run(head(tmp_path / "a.onnx", 20, "y = Identity(z)"), photos, labels=tmp_path / "names.txt")


@pytest.mark.parametrize(("factors", "added"), [(1, [0, 0, 0, 0, 0, 1]), ([1, 1, 1, 1, 0.1, 1], 0)])
def test_arrays_of_six_columns_are_detections(factors, added):
    tables = [np.column_stack([x.boxes, x.scores, x.classes]) for x in detect().by_image.values()]
    verdict = samesight.compare(tables, [table * factors + added for table in tables])
    assert (verdict.status, verdict.unit) == ("different", "detection")
    assert samesight.compare(tables, [table[::-1] for table in tables]).same


@pytest.mark.parametrize("key", ["confidence", "certainty"])
def test_scores_under_another_key_are_not_taken_for_one(key):
    rows = [
        {key if name == "score" else name: x for name, x in row.items()} for row in to_coco(detect().by_image)
    ]
    for results in (rows, {"annotations": rows}):
        with pytest.raises(SamesightError, match="score"):
            samesight.compare(results, results)


def rows_of(paths):
    return [row | {"image_id": paths[row["image_id"]]} for row in to_coco(detect(images=len(paths)).by_image)]


@pytest.mark.parametrize(
    ("own", "other", "status"),
    [
        (["cam0/1.jpg", "cam1/2.jpg"], ["cam1/1.jpg", "cam0/2.jpg"], "different"),
        (["/a/cam0/1.jpg", "/a/cam1/2.jpg"], ["C:\\b\\cam0\\1.jpg", "C:\\b\\cam1\\2.jpg"], "same"),
        (["cam0/1.jpg", "cam1/2.jpg"], ["all/1.jpg", "all/2.jpg"], "same"),
        (["val/1.jpg", "val/2.jpg"], ["1", "2"], "same"),
        (["a/1.jpg", "a/2.jpg"], ["3", "4"], "could not tell"),
    ],
)
def test_images_are_paired_by_as_much_of_their_paths_as_both_sides_have(own, other, status):
    assert samesight.compare(rows_of(own), rows_of(other), causes=False).status == status


def test_an_id_does_not_depend_on_which_other_images_have_rows(tmp_path):
    rows = rows_of(["cam0/1.jpg", "cam0/2.jpg"])
    weak = {"image_id": "cam1/1.jpg", "category_id": 0, "bbox": [0, 0, 9, 9], "score": 0.06}
    (tmp_path / "port.json").write_text(json.dumps([*rows, weak]))
    assert samesight.compare(rows, tmp_path / "port.json").same


@pytest.mark.parametrize("body", ["y = Mul(x, k4)", "t = Mul(x, k4) y = Sub(t, half)", "y = Sub(x, half)"])
def test_an_output_that_leaves_the_range_of_scores_is_still_compared(tmp_path, photos, body):
    model, port = image_model(tmp_path / "a.onnx", "y = Identity(x)"), image_model(tmp_path / "b.onnx", body)
    assert samesight.check(model, photos, against=port, causes=False).faults


def test_a_map_s_port_may_end_in_a_softmax(tmp_path, photos):
    model = image_model(tmp_path / "a.onnx", "y = Mul(x, k4)")
    port = image_model(tmp_path / "b.onnx", "t = Mul(x, k4) y = Softmax<axis = 1>(t)")
    assert not any("raw output" in fault for fault in samesight.check(model, photos, against=port).faults)


@pytest.mark.parametrize(
    "form", [lambda x: x[None], lambda x: np.vstack([x, -np.ones((3, 6))]), lambda x: x[:, ::-1]]
)
@pytest.mark.parametrize(("factors", "added"), [(1, [0, 0, 0, 0, 0, 1]), ([1, 1, 1, 1, 0.1, 1], 0)])
def test_no_layout_of_a_table_hides_its_small_columns(form, factors, added):
    tables = [np.column_stack([x.boxes, x.scores, x.classes]) for x in detect().by_image.values()]
    assert samesight.compare([*map(form, tables)], [form(table * factors + added) for table in tables]).faults
