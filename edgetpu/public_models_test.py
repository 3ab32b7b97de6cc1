"""Coral's own models and images, with the answers of Coral's own tests. On an Edge TPU, their compiled forms."""

import numpy as np
import pytest
from PIL import Image

import samesight
from edgetpu import BasicEngine, ClassificationEngine, DetectionEngine, EngineError, SegmentationEngine
from edgetpu.adapters import classify, common, detect, segment
from edgetpu.fixtures.stand_ins import plug_in
from edgetpu.models.metadata import stated_settings
from edgetpu.models.structure import read_structure
from edgetpu.utils.dataset import read_label_file
from edgetpu.utils.edgetpu import make_interpreter
from samesight.plugin.testing import iou

SSD = "coco_ssd_mobilenet_v1_1.0_quant_2018_06_29"


@pytest.fixture
def coral(public_data):
    return public_data / "data/coral"


@pytest.fixture(params=["", pytest.param("_edgetpu", marks=pytest.mark.edgetpu)], ids=["cpu", "edgetpu"])
def model(request, coral):
    def path_of(stem):
        path = coral / f"{stem}{request.param}.tflite"
        # The public data has only one of the compiled forms. The others can be added to it from Coral's test_data.
        if request.param and not path.exists():
            pytest.skip(f"{path} is not there")
        return path

    return path_of


def test_a_published_port_that_was_calibrated_under_another_normalisation(public_data):
    folder, photos = public_data / "zoo/yolov8n-tflite-a", sorted(public_data.glob("zoo/photos/*.jpg"))[:24]
    port = folder / "yolov8n_full_integer_quant.tflite"
    [cause] = samesight.explain(folder / "yolov8n_int8.tflite", photos, against=port).causes
    assert (cause.id, cause.details["needed"]) == ("calibration_range", (0, 1))
    assert cause.details["range"] == pytest.approx((-2.13, 2.63), abs=0.01)


@pytest.mark.parametrize(
    ("stem", "label", "least"),
    [("mobilenet_v2_1.0_224_quant", 286, 0.7), ("mobilenet_v1_0.25_128_quant", 283, 0.36)],
)
def test_classifiers_see_the_cat(model, coral, stem, label, least):
    best = ClassificationEngine(model(stem)).classify_with_image(Image.open(coral / "cat.bmp"), 0.1, 3)
    assert dict(best)[label] > least


@pytest.mark.parametrize("keep_aspect_ratio", [False, True])
def test_ssd_finds_the_cat(model, coral, keep_aspect_ratio):
    [cat] = DetectionEngine(model(SSD)).detect_with_image(
        Image.open(coral / "cat.bmp"), 0.5, 1, keep_aspect_ratio
    )
    assert cat.label_id == 16
    assert iou(cat.bounding_box.ravel(), np.array([0.1, 0.1, 0.7, 1.0])) > 0.8


def overlap_with_the_bird(classes, coral):
    truth = np.asarray(Image.open(coral / "bird_segmentation_mask.bmp"))
    equal = np.sum(classes == np.where(truth == 255, 0, truth))
    return equal / (2 * truth.size - equal)


def test_deeplab_finds_the_bird(model, coral):
    engine = SegmentationEngine(model("deeplabv3_mnv2_dm05_pascal_quant"))
    classes = engine.segment_with_image(coral / "bird_segmentation.bmp")
    assert overlap_with_the_bird(classes, coral) > 0.9


def test_pycorals_api_gives_the_same_answers(model, coral):
    def after_seeing(stem, name):
        interpreter, image = make_interpreter(model(stem)), Image.open(coral / name)
        common.set_input(interpreter, image.resize(common.input_size(interpreter), Image.Resampling.LANCZOS))
        interpreter.invoke()
        return interpreter

    [best] = classify.get_classes(after_seeing("mobilenet_v2_1.0_224_quant", "cat.bmp"), 1, 0.7)
    assert read_label_file(coral / "imagenet_labels.txt")[best.id] == "Egyptian cat"
    [cat] = detect.get_objects(after_seeing(SSD, "cat.bmp"), 0.5)
    assert (cat.id, detect.BBox.iou(cat.bbox, detect.BBox(30, 30, 210, 300)) > 0.8) == (16, True)
    classes = segment.get_output(after_seeing("deeplabv3_mnv2_dm05_pascal_quant", "bird_segmentation.bmp"))
    assert overlap_with_the_bird(classes, coral) > 0.9


def test_the_lstm_keeps_its_state_until_it_is_reset(model):
    engine = BasicEngine(model("keras_lstm_mnist_ptq"))
    digit = np.full(28 * 28, 10, np.uint8)
    first, second = engine.run_inference(digit)[1], engine.run_inference(digit)[1]
    engine.reset_state()
    assert np.array_equal(engine.run_inference(digit)[1], first)
    assert not np.array_equal(first, second)


def test_ultralytics_int8_sees_the_cat_with_any_threads(coral, public_data):
    path = public_data / "zoo/yolo11n-seg/yolo11n-seg_int8.tflite"
    image = np.asarray(Image.open(coral / "cat.bmp").resize((320, 320)), np.float32) / 255
    one, three = (BasicEngine(path, num_threads=threads).run(image)[0][0, 4:84] for threads in (1, 3))
    np.testing.assert_allclose(one, three, atol=1e-4)
    assert set(one.argmax(0)[one.max(0) > 0.25]) == {15}
    assert "one int8 scale" in read_structure(str(path)).notes[0]


def test_ultraface_has_the_outputs_that_its_file_does_not_declare(public_data):
    engine = BasicEngine(public_data / "zoo/ultraface-rfb/version-RFB-320_without_postprocessing.tflite")
    boxes, scores = engine.run(np.zeros((240, 320, 3), np.float32))
    assert boxes.shape == (1, 4420, 4)
    np.testing.assert_allclose(scores.sum(-1), np.ones((1, 4420)), atol=1e-5)


def test_a_model_that_loads_and_then_fails(coral):
    engine = BasicEngine(coral / "model_invoking_error.tflite")
    with pytest.raises(EngineError, match=r"fails when it is run.*fake-op-double"):
        engine.run_inference([1, 2, 3])


def test_the_compiled_model_needs_the_delegate(coral, monkeypatch):
    path = coral / "mobilenet_v1_0.25_128_quant_edgetpu.tflite"
    plug_in(monkeypatch, "", "absent")
    with pytest.raises(EngineError, match="needs an Edge TPU"):
        BasicEngine(path)
    plug_in(monkeypatch, "u")
    assert set(BasicEngine(path).run_inference(np.zeros(128 * 128 * 3, np.uint8))[1]) == {1 / 256}


def test_the_command_reads_labels_and_scaling_from_the_file(model, coral):
    results = samesight.run(model("mobilenet_v2_1.0_224_quant"), coral / "cat.bmp")
    [(label, score)] = results.by_image["cat"].top(1)
    assert (results.labels[label], score > 0.7) == ("Egyptian cat", True)
    assert stated_settings(str(coral / f"{SSD}.tflite"), [])[0]["mean"] == [127.5]


@pytest.mark.edgetpu
def test_the_edge_tpu_sees_what_the_cpu_does(coral, public_data):
    plain = coral / "mobilenet_v1_0.25_128_quant.tflite"
    assert samesight.check(
        plain, public_data / "data/coco", against=plain.with_stem(f"{plain.stem}_edgetpu")
    ).same


def test_swapped_channels_do_not_pass_for_int8s_rounding(coral, public_data, tmp_path):
    model, images = coral / f"{SSD}.tflite", public_data / "data/coco"
    samesight.run(model, images, channels="bgr", out=tmp_path / "port.json")
    verdict = samesight.check(model, images, against=tmp_path / "port.json")
    assert [cause.id for cause in verdict.causes] == ["channel_order"]
