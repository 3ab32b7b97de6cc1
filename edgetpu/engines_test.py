import ctypes
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edgetpu import BasicEngine, ClassificationEngine, DetectionEngine, EngineError, SegmentationEngine
from edgetpu.basic.pixels import fitted
from edgetpu.fixtures import models
from edgetpu.fixtures.write_data import resized_by_tflite
from edgetpu.runtimes.binding import checked_file, library
from edgetpu.utils.image_processing import resampling_with_original_ratio
from samesight.plugin import Size

ORANGE = Image.new("RGB", (40, 30), (192, 128, 32))
PIXELS = np.asarray(ORANGE.resize((models.WIDTH, models.HEIGHT)))


def test_it_answers_as_corals_engine_does(saved, runtime):
    engine = BasicEngine(saved(models.ssd()))
    assert (engine.runtime, engine.device_path()) == (runtime, "cpu")
    assert engine.get_input_tensor_shape().tolist() == [1, 8, 12, 3]
    assert engine.get_all_output_tensors_sizes().tolist() == [16, 4, 4, 1]
    assert (engine.required_input_array_size(), engine.total_output_array_size()) == (288, 25)
    assert (engine.get_num_of_output_tensors(), engine.get_output_tensor_size(1)) == (4, 4)
    milliseconds, joined = engine.run_inference(PIXELS.ravel())
    assert milliseconds == engine.get_inference_time() > 0
    assert joined[20:23].tolist() == [0.75, 0.5, 0.125]
    assert engine.get_raw_output() is joined
    engine.run_inference(np.zeros_like(PIXELS))
    assert joined[20] == 0.75


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_every_form_of_input_gives_the_same(saved, runtime, dtype):
    engine = BasicEngine(saved(models.colours(dtype)))
    codes = PIXELS.astype(int) + models.PIXELS[dtype][1]
    strided = np.repeat(PIXELS, 2, axis=1)[:, ::2]
    forms = [
        PIXELS,
        PIXELS[None],
        strided,
        PIXELS / 256,
        codes.ravel().tolist(),
        codes.astype(dtype).tobytes(),
    ]
    assert {tuple(engine.run_inference(form)[1]) for form in forms} == {(0.75, 0.5, 0.125)}


@pytest.mark.parametrize(
    ("dtype", "wrong", "message"),
    [
        ("uint8", PIXELS[1:], r"takes 288 values.*got \[7, 12, 3\]"),
        ("uint8", PIXELS.transpose(2, 0, 1), r"got \[3, 8, 12\]"),
        ("uint8", PIXELS.astype(int) * 2, "takes uint8, and got int64"),
        ("uint8", [[1], [1, 2]], "is no array"),
        ("float32", PIXELS, "takes float32, and got uint8"),
    ],
)
def test_a_wrong_input_is_named(saved, dtype, wrong, message):
    with pytest.raises(ValueError, match=f"model.tflite.*{message}"):
        BasicEngine(saved(models.colours(dtype))).run_inference(wrong)


def test_several_inputs_go_by_order_or_name(saved, runtime):
    engine = BasicEngine(saved(models.two_inputs()))
    assert engine.run_inference([[5, 7], [1, 2]])[1].tolist() == [6, 9, 4, 5]
    assert [values.tolist() for values in engine.run({"b": [1, 2], "a": [5, 7]})] == [[[6, 9]], [[4, 5]]]
    with pytest.raises(EngineError, match=r"the inputs are \['a', 'b'\]"):
        engine.run({"a": [5, 7]})


@pytest.mark.parametrize("build", [models.recurrent, models.tally])
def test_state_lasts_until_it_is_reset(saved, runtime, build):
    engine = BasicEngine(saved(build()))
    assert [engine.run_inference([2.0])[1][0] for _ in range(3)] == [2, 4, 6]
    engine.reset_state()
    assert engine.run_inference([2.0])[1][0] == 2


@pytest.mark.parametrize("declared", [(1, 1, 3), ()])
@pytest.mark.parametrize(("joined", "signed"), [(False, False), (False, True), (True, False)])
def test_a_shape_that_the_file_gets_wrong_is_found_by_running(saved, runtime, declared, joined, signed):
    engine = BasicEngine(saved(models.reshaped_as_it_runs(joined, declared, signed)))
    assert engine.outputs[0].shape == (1, 4096 * (1 + joined), 3)
    for image in np.random.default_rng(0).random((2, 64, 64, 3), np.float32):
        assert np.array_equal(engine.run(image)[0], np.tile(image.reshape(1, -1, 3), (1, 1 + joined, 1)))


def test_a_shape_that_changes_with_the_input_is_an_error(saved, runtime):
    with pytest.raises(EngineError, match=r"model\.tflite: the shape .* changes with its input"):
        BasicEngine(saved(models.places())).run([0.0, 1.0, 0.0, 1.0])


@pytest.mark.parametrize(("operator", "copies"), [("DEPTHWISE_CONV_2D", 1), ("CONV_2D", 1), ("CONV_2D", 64)])
def test_a_filter_with_one_scale_has_it_in_every_channel(saved, runtime, operator, copies):
    path = saved(models.hybrid(operator, copies))
    values = np.random.default_rng(0).random((1, 8, 12, 64), np.float32)
    np.testing.assert_allclose(BasicEngine(path).run(values)[0], values / 2, atol=0.002)
    assert checked_file(path).mended
    assert not checked_file(saved(checked_file(path).mended, "mended.tflite")).mended


def test_bad_files_and_failing_runs_are_errors(saved, runtime, tmp_path):
    for path, message in [
        (tmp_path / "absent.tflite", "absent.tflite: No such file"),
        (saved(b"<html>Not found</html>", "page.tflite"), "page.tflite is not a TFLite model"),
        (saved(models.ssd()[:-200], "cut.tflite"), "cut.tflite is truncated"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            BasicEngine(path)
    with BasicEngine(saved(models.lookup())) as engine:
        with pytest.raises(EngineError, match="fails when it is run"):
            engine.run_inference([3])
        assert engine.run_inference([0])[1].tolist() == [5]
    with pytest.raises(EngineError, match="is closed"):
        engine.run_inference([0])
    for kind in (ClassificationEngine, DetectionEngine, SegmentationEngine):
        with pytest.raises(ValueError, match="is no "):
            kind(saved(models.two_inputs()))


def test_ten_thousand_runs_are_equal_and_keep_no_memory(saved):
    engine = BasicEngine(saved(models.ssd()))
    first = engine.run_inference(PIXELS)[1]
    before = psutil.Process().memory_info().rss
    assert all(np.array_equal(engine.run_inference(PIXELS)[1], first) for _ in range(10_000))
    assert psutil.Process().memory_info().rss - before < 200_000


def test_threads_share_an_engine_and_calls_release_the_gil(saved):
    engine = ClassificationEngine(saved(models.colours()))
    images = [Image.new("RGB", (9, 9), (level, 0, 0)) for level in range(1, 200)]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda image: engine.classify_with_image(image, 0, 1, Image.NEAREST), images))
    assert answers == [[(0, level / 256)] for level in range(1, 200)]
    assert not library().coral_run._flags_ & ctypes._FUNCFLAG_PYTHONAPI


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "CMYK"])
def test_classes_are_ranked_and_cut_for_any_mode(saved, runtime, mode):
    engine = ClassificationEngine(saved(models.colours("int8")))
    image = ORANGE.resize((12, 8)).convert(mode, palette=Image.Palette.ADAPTIVE)
    assert engine.classify_with_image(image, 0.1, 5) == [(0, 0.75), (1, 0.5), (2, 0.125)]
    assert (
        engine.classify_with_image(image, 0.5, 5)
        == engine.classify_with_image(image, 0, 2)
        == [(0, 0.75), (1, 0.5)]
    )
    with pytest.raises(ValueError, match="top_k"):
        engine.classify_with_image(image, top_k=0)


def test_pixels_are_normalised_as_the_caller_or_the_usual_way_says(saved):
    def scores(content, **options):
        found = ClassificationEngine(saved(content), **options).classify_with_image(
            Image.fromarray(PIXELS), -9
        )
        return [score for _, score in sorted(found)]

    assert scores(models.colours("float32")) == pytest.approx(np.array([192, 128, 32]) / 127.5 - 1, abs=1e-5)
    assert scores(models.colours("float32"), mean=[92, 28, 0], std=2) == pytest.approx([50, 50, 16])
    assert scores(models.colours("uint8"), mean=64, std=256) == [0.5, 0.25, 0]


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 0, 3, 1), (3, 2, 1, 0)])
def test_detections_in_each_order_of_outputs(saved, runtime, order):
    found = DetectionEngine(saved(models.ssd(order))).detect_with_image(Image.fromarray(PIXELS), 0.2, 9)
    assert [(each.label_id, each.score) for each in found] == [(16, 0.75), (1, 0.5)]
    expected = [[[0.1, 0.1], [0.7, 1]], [[0.75, 0], [1, 0.4]]]
    np.testing.assert_allclose([each.bounding_box for each in found], expected, atol=1e-6)


def test_boxes_come_back_from_the_padding_and_in_pixels(saved):
    engine, wide = DetectionEngine(saved(models.ssd())), ORANGE.resize((600, 200))
    [best] = engine.detect_with_image(wide, 0, 1, keep_aspect_ratio=True, relative_coord=False)
    # The image fills the upper half of the input.
    assert best.score == pytest.approx(0.375, abs=0.005)
    np.testing.assert_allclose(best.bounding_box, [[60, 40], [420, 200]], atol=1e-3)
    padded, filled = resampling_with_original_ratio(wide, (12, 8), Image.NEAREST)
    assert (filled, padded.getpixel((11, 3)), padded.getpixel((0, 4))) == (
        (1, 0.5),
        (192, 128, 32),
        (0, 0, 0),
    )


def test_a_turned_photograph_gives_upright_boxes_from_a_path_or_an_image(saved, tmp_path):
    exif = Image.Exif()
    exif[0x112] = 6
    ORANGE.resize((403, 200)).save(tmp_path / "turned.jpg", exif=exif)
    engine, image = DetectionEngine(saved(models.ssd())), Image.open(tmp_path / "turned.jpg")
    for source in (image, tmp_path / "turned.jpg"):
        [best] = engine.detect_with_image(source, top_k=1, relative_coord=False)
        np.testing.assert_allclose(best.bounding_box, [[20, 40.3], [140, 403]], atol=1e-3)
    assert image.size == (403, 200)


@pytest.mark.parametrize("threads", [1, 3])
def test_many_images_keep_their_order_and_a_bad_one_is_named(saved, runtime, threads):
    engine = ClassificationEngine(saved(models.colours()), num_threads=threads)
    images = [Image.new("RGB", (12, 8), (0, level, 0)) for level in range(1, 40)]
    assert list(engine.classify_with_images(iter(images), 0, top_k=1)) == [
        [(1, level / 256)] for level in range(1, 40)
    ]
    with pytest.raises(Exception, match=r"absent\.jpg"):
        list(engine.classify_with_images([*images, "absent.jpg"]))


@pytest.mark.parametrize("options", [(True, False), (False, False), (False, True)])
def test_segmentation_with_or_without_argmax(saved, runtime, options):
    classes = np.arange(64).reshape(8, 8) % 3
    image = Image.fromarray(np.eye(3, dtype=np.uint8)[classes] * 200)
    assert np.array_equal(
        SegmentationEngine(saved(models.segmenter(*options))).segment_with_image(image), classes
    )


@given(st.tuples(*[st.integers(1, 40)] * 4), st.sampled_from([1, 3]))
def test_the_resize_is_tflites_own(sides, channels):
    height, width, new_height, new_width = sides
    pixels = np.random.default_rng(sides).integers(0, 256, (height, width, channels), np.uint8)
    ours = fitted(
        Image.fromarray(pixels.repeat(3 // channels, 2)), Size(new_width, new_height), channels, False, None
    )
    difference = ours.pixels.astype(int) - resized_by_tflite(pixels, new_height, new_width)
    # For exactly twice the size TFLite has another kernel, whose last bit may differ.
    assert np.abs(difference).max() <= ((new_height, new_width) == (2 * height, 2 * width))


def test_corals_modules_are_there_and_load_no_framework():
    program = (
        "import sys, edgetpu.basic.edgetpu_utils, edgetpu.utils.dataset_utils\n"
        "from edgetpu.basic.basic_engine import BasicEngine\n"
        "from edgetpu.classification.engine import ClassificationEngine\n"
        "from edgetpu.detection.engine import DetectionCandidate, DetectionEngine\n"
        "print({'torch', 'onnx', 'scipy', 'ai_edge_litert'} & sys.modules.keys())"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == "set()\n"
