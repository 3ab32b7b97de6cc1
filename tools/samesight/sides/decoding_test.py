"""Reading other people's files, on models of a few nodes."""

import json

import numpy as np
import pytest
from PIL import Image

import samesight
from samesight import SamesightError
from samesight.inputs.preprocess import preprocess
from samesight.inputs.settings import Settings, Size, parse_settings
from samesight.models.embedded import own_text
from samesight.models.loading import load_model
from testkit.toy_images import blotches, write_images
from testkit.toy_onnx import channel_means, write_onnx

SIZES = [(128, 64), (64, 128), (96, 96), (128, 96), (100, 60), (60, 100)]
# The spread of the image's coarse blotches is the score, which is high only for pixels from 0 to 255.
SIGHT = """
    mean = ReduceMean(x)
    coarse = AveragePool<kernel_shape = [16, 16], strides = [16, 16]>(x)
    centred = Sub(coarse, mean)
    spread = ReduceL1(centred)
    logit = Mul(spread, gain)
    shifted = Sub(logit, bar)
    score = Sigmoid(shifted)
"""
CONSTANTS = "float gain = {0.0035}, float bar = {4}, int64[1] one = {1}"


@pytest.fixture
def images(tmp_path):
    return write_images(tmp_path, SIZES)


def numbers(values):
    return "{" + ", ".join(map(str, np.ravel(values).tolist())) + "}"


def model(path, inputs, outputs, constants, nodes, **metadata):
    graph = f"(float[1, 3, 64, 64] x{inputs}) => ({outputs}) <{CONSTANTS}, {constants}> {{ {SIGHT} {nodes} }}"
    return write_onnx(path, graph, **metadata)


def table_model(path, table, scored):
    """Its one output is the table, with the score added where `scored` is 1."""
    shape = ", ".join(map(str, table.shape))
    constants = f"float[{shape}] table = {numbers(table)}, float[{shape}] scored = {numbers(scored)}"
    nodes = "flat = Reshape(score, one)\n part = Mul(flat, scored)\n out = Add(table, part)"
    return model(path, "", f"float[{shape}] out", constants, nodes)


def yolox(path):
    table, scored = np.zeros((2, 1, 84, 7))
    table[..., :2], table[..., 5] = np.random.default_rng(0).normal(size=(84, 2)), 0.9
    table[0, 69, :4], scored[0, 69, 4] = (0.5, 0.5, 0, 0), 1
    return table_model(path, table, scored)


def odd_head(path, shift=0):
    """Two rows of score, class and corners."""
    table = np.array([[[0, 1, 8 + shift, 16, 40, 48], [0.01, 0, 0, 0, 5, 5]]])
    return table_model(path, table, np.array([[[1, 0, 0, 0, 0, 0], [0] * 6]]))


def run(path, images, **settings):
    return samesight.run(path, images, on="onnxruntime", device="cpu", **settings)


def check(path, images, **settings):
    return samesight.check(path, images, on="onnxruntime", device="cpu", **settings)


def test_a_model_that_sees_nothing_gets_the_flags_that_work(tmp_path, images):
    path = yolox(tmp_path / "m.onnx")
    verdict = check(path, images)
    assert verdict.exit_status == 2
    assert "--resize letterbox --channels rgb --scale 255 --filter opencv-linear --decoder yolox." in str(
        verdict
    )
    assert "It sees things with --channels bgr --scale 1 --pad-position top-left" in str(verdict)
    sighted = run(path, images, channels="bgr", scale=1, pad_position="top-left")
    assert sighted.by_image[0].boxes.tolist() == [[32, 32, 64, 64]]
    assert "sees next to nothing" not in " ".join(sighted.notes)


def test_the_flags_that_work_name_a_mean_and_std_that_must_go(tmp_path, images):
    notes = " ".join(run(yolox(tmp_path / "m.onnx"), images, scale=1, mean=127, std=128).notes)
    assert "In the 4 images tried, " in notes
    assert "--mean 0 --std 1." in notes


def test_a_decoder_that_is_named_brings_its_makers_convention_unless_a_flag_says_otherwise(tmp_path):
    path = channel_means(tmp_path / "m.onnx")
    settings = load_model(path, None, None, {"decoder": "yolov5", "size": 320}).settings
    assert (settings.size, settings.resize, settings.filter) == ((320, 320), "letterbox", "opencv-linear")
    settings = load_model(path, None, None, {"decoder": "yolox"}).settings
    assert (settings.channels, settings.scale, settings.pad_position) == ("bgr", 1, "top-left")
    assert load_model(path, None, None, {"decoder": "yolox", "mean": 0.5}).settings.scale == 255


def test_what_the_file_states_is_not_called_an_assumption(tmp_path, images):
    graph = (
        "(float[1, 3, 64, 64] x) => (float[1, 6, 84] y) <int64[3] s = {1, 6, 84}> { y = ConstantOfShape(s) }"
    )
    path = write_onnx(tmp_path / "m.onnx", graph, names={0: "a", 1: "b"}, stride=32, task="detect")
    assert run(path, images).notes == ()


def test_outputs_that_no_decoder_recognises_are_said_to_be_tensors(tmp_path, images):
    results = run(odd_head(tmp_path / "m.onnx"), images, scale=1)
    assert results.kind == "tensors"
    assert "(out [1, 2, 6]), so they are taken as plain tensors. Try --decoder " in results.notes[-1]


def test_junk_from_a_wrong_decoder_is_never_the_same(tmp_path, images):
    verdict = check(yolox(tmp_path / "m.onnx"), images, scale=1, decoder="yolov5")
    assert verdict.exit_status == 2
    assert "as no sound model does" in verdict.reasons[0]


OWN = """
import numpy as np
from PIL import Image

def decode(outputs):
    [rows] = outputs["out"]
    return rows[:, 2:], rows[:, 0], rows[:, 1]

def prepare(image):
    height, width = image.shape[:2]
    gain = 64 / max(height, width)
    small = np.asarray(Image.fromarray(image).resize((round(width * gain), round(height * gain))))
    canvas = np.zeros((64, 64, 3))
    canvas[-len(small):, : small.shape[1]] = small
    return canvas.transpose(2, 0, 1) * [[[1]], [[1]], [[0.3]]]
"""


def test_the_users_functions_answer_in_the_inputs_pixels_and_all_that_follows_works(tmp_path, images):
    (tmp_path / "own_head.py").write_text(OWN)
    (tmp_path / "m.toml").write_text('decoder = "own_head.py:decode"\npreprocess = "own_head.py:prepare"')
    path, config = odd_head(tmp_path / "m.onnx"), tmp_path / "m.toml"
    results = run(path, images, config=config)
    assert results.by_image[0].boxes[0].tolist() == [16, -32, 80, 32]
    assert (results.notes, tmp_path / "own_head.py" in results.files) == ((), True)
    verdict = check(path, images, config=config, against=odd_head(tmp_path / "port.onnx", 4), min_score=0.02)
    assert verdict.exit_status == 1
    verdict = check(
        path, images, config=config, against=path, against_set={"channels": "bgr"}, min_score=0.02
    )
    assert [cause.id for cause in verdict.causes] == ["channel_order"]
    with pytest.raises(SamesightError, match="Leave out --mean"):
        run(path, images, config=config, mean=0.5)


@pytest.mark.parametrize(
    "decode",
    [
        lambda outputs: (outputs["out"][0, :, 2:], outputs["out"][0, :, :1] * [0, 1]),
        lambda outputs: outputs["out"][0, :1][:, [2, 3, 4, 5, 0, 1]],
        lambda outputs: {"boxes": outputs["out"][0, :1, 2:], "scores": [0.9], "labels": [1]},
        lambda outputs, placement: samesight.Detections(
            placement.boxes_to_image(outputs["out"][0, :1, 2:]), [0.9], [1]
        ),
    ],
    ids=["anchors", "rows", "dict", "placed"],
)
def test_a_callable_may_return_what_peoples_code_does(tmp_path, images, decode):
    found = run(odd_head(tmp_path / "m.onnx"), images, scale=1, decoder=decode).by_image[0]
    assert (found.boxes.tolist(), found.classes.tolist()) == ([[16, 16, 80, 48]], [1])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"decoder": "nowhere.py:decode"}, "--decoder: cannot import nowhere.py:decode"),
        ({"decoder": lambda outputs: outputs["boxes"]}, "failed: 'boxes' is missing"),
        ({"decoder": lambda outputs: None}, "it gave a NoneType"),
        ({"preprocess": lambda image: image.mean()}, "and not one image"),
        ({"outputs": "other=boxes"}, r"--outputs names other, and .* gives out \[1, 2, 6\]"),
        ({"inputs": "size=1"}, "--inputs names size, and beside the image .* takes nothing"),
    ],
)
def test_a_mistake_in_them_gets_one_message(tmp_path, images, settings, message):
    with pytest.raises(SamesightError, match=message):
        run(odd_head(tmp_path / "m.onnx"), images, **settings)


@pytest.mark.parametrize("resize", ["stretch", "letterbox", "crop"])
@pytest.mark.parametrize("size", [(300, 200), (97, 160)])
def test_where_the_users_function_puts_the_image_is_measured(resize, size):
    plain = Settings(size=Size(96, 64), resize=resize, mean=(0.5,))
    own = Settings(
        **parse_settings({"preprocess": lambda image: preprocess(Image.fromarray(image), plain)[0]})
    )
    (ours, measured), (theirs, placement) = (preprocess(blotches(*size), each) for each in (own, plain))
    np.testing.assert_array_equal(ours, theirs)
    assert measured.input == placement.input
    slack = 0.06 * max(placement.resized) if resize == "crop" else 0
    assert [*measured.resized, *measured.corner] == pytest.approx(
        [*placement.resized, *placement.corner], abs=slack
    )


@pytest.mark.parametrize("key", ["decoder", "preprocess"])
def test_a_models_file_cannot_name_code(tmp_path, key):
    document = json.loads(own_text(Settings()))
    document["settings"][key] = "os:abort"
    path = channel_means(tmp_path / "m.onnx", **{"samesight.settings": json.dumps(document)})
    with pytest.raises(SamesightError, match="names another file"):
        load_model(path, None, None, {})


def sized(path, name="orig_target_sizes", source=None, outputs=("labels", "boxes", "scores")):
    """As RT-DETR's export: a box in fractions, times the width and the height that it is given."""
    labels, boxes, scores = outputs
    constants = (
        "float[1, 1, 4] box = {0.25, 0.5, 0.75, 0.75}, int64[2] twice = {1, 2}, int64[2] row = {1, 1}, "
        "int64[1, 1] label = {3}, int64[1, 2] traced = {64, 64}"
    )
    nodes = f"""
        both = Tile({source or name}, twice)
        units = Cast<to = 1>(both)
        {boxes} = Mul(box, units)
        {scores} = Reshape(score, row)
        {labels} = Identity(label)
    """
    declared = f"int64[1, 1] {labels}, float[1, 1, 4] {boxes}, float[1, 1] {scores}"
    return model(path, f", int64[1, 2] {name}", declared, constants, nodes)


@pytest.mark.parametrize(("resize", "box"), [("stretch", [32, 32, 96, 48]), ("letterbox", [32, 32, 96, 64])])
def test_a_second_input_gets_the_images_size(tmp_path, images, resize, box):
    results = run(sized(tmp_path / "m.onnx"), images, scale=1, resize=resize)
    assert results.by_image[0].boxes.tolist() == [box]
    assert "--inputs orig_target_sizes=width-height" in results.notes[0]


def test_an_export_that_ignores_the_size_is_different(tmp_path, images):
    port = sized(tmp_path / "port.onnx", source="traced")
    assert check(sized(tmp_path / "m.onnx"), images, scale=1, against=port).exit_status == 1


def test_flags_map_other_inputs_and_outputs(tmp_path, images):
    path = sized(tmp_path / "m.onnx", "hw", outputs=("a", "b", "c"))
    found = run(path, images, scale=1, inputs="hw=height-width", outputs="a=labels, b=boxes, c=scores")
    assert found.by_image[0].boxes.tolist() == [[16, 64, 48, 96]]
    assert run(path, images, scale=1, inputs={"hw": [64, 32]}).by_image[0].boxes.tolist() == [
        [32, 16, 96, 24]
    ]
    assert run(path, images, inputs="hw=1", outputs="c").kind == "classes"


def test_mmdeploys_pipeline_says_how_its_export_is_fed(tmp_path):
    graph = (
        "(float[1, 3, H, W] input) => (float[1, 1, 5] dets, int64[1, 1] labels) "
        "<float[1, 1, 5] a = {0, 0, 9, 9, 1}, int64[1, 1] b = {0}> { dets = Identity(a)\n labels = Identity(b) }"
    )
    path = write_onnx(tmp_path / "end2end.onnx", graph)
    image = Image.new("RGB", (200, 100), (255, 102, 0))
    batch, placement = preprocess(image, load_model(path, None, None, {}).settings)
    assert (placement.resized, placement.input) == ((1333, 667), (1344, 672))
    steps = [
        {"type": "Resize", "size": [64, 64], "keep_ratio": True},
        {"type": "Pad", "size": [64, 64], "pad_val": {"img": [114, 114, 114]}},
        {"type": "Normalize", "mean": [0, 2, 55], "std": [1, 50, 100], "to_rgb": False},
        {"type": "Pad", "size_divisor": 1},
        {"type": "DefaultFormatBundle"},
    ]
    (tmp_path / "pipeline.json").write_text(json.dumps({"pipeline": {"tasks": [{"transforms": steps}, {}]}}))
    batch, placement = preprocess(image, load_model(path, None, None, {}).settings)
    assert (placement.resized, placement.input, placement.corner) == ((64, 32), (64, 64), (0, 0))
    assert batch[0, :, [0, -1], 0].ravel() == pytest.approx([0, 2, 2, 114, 2.24, 0.59])
    steps.append({"type": "CenterCrop", "crop_size": 32})
    (tmp_path / "pipeline.json").write_text(json.dumps({"pipeline": {"tasks": [{"transforms": steps}]}}))
    with pytest.raises(SamesightError, match="its step 'CenterCrop' is not known"):
        load_model(path, None, None, {})


def test_one_function_feeds_an_original_and_a_port_with_its_channels_last(tmp_path, images):
    first = channel_means(tmp_path / "a.onnx", "float[1, 3, 8, 8]")
    last = channel_means(tmp_path / "b.onnx", "float[1, 8, 8, 3]", "1, 2")
    options = {"preprocess": lambda image: image[:8, :8] / 255, "against": last}
    assert check(first, images, **options).same
    assert not check(first, images, **options, against_set={"preprocess": "none"}).same


def test_an_original_is_resized_as_its_port_says_where_nothing_else_does(tmp_path, images):
    stated = {"samesight.settings": own_text(Settings(size=Size(16, 16), resize="letterbox"))}
    port = channel_means(tmp_path / "b.onnx", "float[1, 3, 16, 16]", **stated)
    verdict = check(channel_means(tmp_path / "a.onnx"), images, size=16, against=port)
    assert verdict.same, verdict
    assert "--resize letterbox" in verdict.notes[0]
