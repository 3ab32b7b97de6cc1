import json
import zipfile

import numpy as np
import pytest
from PIL import Image

import samesight
from edgetpu.fixtures import models
from edgetpu.fixtures.stand_ins import plug_in
from samesight import SamesightError
from samesight.plugin.testing import main

COLOURS = [(200, 40, 90), (30, 180, 150), (250, 160, 10), (140, 20, 220), (90, 230, 60), (170, 170, 40)]


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for index, colour in enumerate(COLOURS):
        # Stripes keep it from being blank, and leave its mean as it is.
        stripes = np.resize([-4, 4], (40, 60, 1))
        Image.fromarray((stripes + colour).astype(np.uint8)).save(tmp_path / f"photos/{index}.png")
    return tmp_path / "photos"


def with_members(path, **members):
    with zipfile.ZipFile(path, "a") as archive:
        for name, text in members.items():
            archive.writestr(".".join(name.rsplit("_", 1)), text)
    return path


def test_an_ssd_runs_with_its_own_labels_and_plain_pixels(saved, photos, runtime):
    model = with_members(saved(models.ssd((2, 0, 3, 1))), labelmap_txt="16 cat\r\n1 dog\r\n2 owl\r\n")
    results = samesight.run(model, photos)
    assert (results.runner, results.precision, results.labels[16]) == ("litert", "int8", "cat")
    found = results.by_image[0]
    assert (found.classes.tolist(), (found.scores * 256).tolist()) == ([16, 2, 1], [200, 90, 40])
    np.testing.assert_allclose(found.boxes[0], [6, 4, 42, 40], atol=1e-4)


def test_streams_give_what_one_engine_does(saved, photos):
    model = saved(models.ssd())
    samesight.assert_same(samesight.run(model, photos), samesight.run(model, photos, threads=2, streams=2))


def test_a_quantised_model_gets_the_real_values_that_the_float_one_does(saved, photos):
    float_model, port = saved(models.ssd(dtype="float32"), "float.tflite"), saved(models.ssd(dtype="int8"))
    assert main(["check", str(float_model), str(photos), "--against", str(port)]) == 0
    assert not samesight.check(float_model, photos, against=port, against_set={"channels": "bgr"}).same


def test_the_quantised_range_tells_how_pixels_are_scaled_where_nothing_else_does(saved, photos):
    float_model, port = (
        saved(models.colours("float32"), "float.tflite"),
        saved(models.colours("uint8", (1 / 128, 128))),
    )
    verdict = samesight.check(float_model, photos, against=port, decoder="tensors")
    assert verdict.same
    assert "from -1 to 0.992" in str(verdict)
    [means] = verdict.reference.by_image[0].arrays.values()
    np.testing.assert_allclose(means[0], np.array(COLOURS[0]) / 128 - 1, atol=1e-5)
    saturated = samesight.check(float_model, photos, against=port, decoder="tensors", scale=1)
    assert not saturated.same
    assert "gets them from 0 to 255" in str(saturated)


def test_a_softmax_in_eight_bits_is_read_as_one_and_its_zeros_are_no_fault(saved, photos):
    exact = np.r_[0.6, 0.3, np.full(200, 0.1 / 200)]
    exact[2:5] += [0.0012, 0.001, -0.0004]
    rounded, swapped = np.round(exact * 256) / 256, np.round(np.roll(exact, 7) * 256) / 256
    files = [
        saved(models.constants([1, 8, 8, 3], [x]), f"{i}.tflite")
        for i, x in enumerate((exact, rounded, swapped))
    ]
    assert samesight.run(files[1], photos).by_image[0].top(1) == [(0, 154 / 256)]
    assert samesight.check(files[0], photos / "0.png", against=files[1], precision="int8").same
    assert not samesight.check(files[0], photos / "0.png", against=files[2], precision="int8").same


@pytest.mark.parametrize("layout", ["nhwc", "nchw"])
@pytest.mark.parametrize("units", [1, 64])
def test_yolo_exports_in_fractions_or_pixels(saved, photos, layout, units):
    table = np.zeros((1, 4 + 2 + 1, 84))
    table[0, :4], table[0, 5, 3], table[0, 6] = np.array([[0.5], [0.5], [0.5], [0.25]]) * units, 0.9, 1
    prototype = np.where(np.arange(16) < 8, 9.0, -9.0) * np.ones((1, 1, 16, 1))
    shape, prototype = (
        ([1, 64, 64, 3], np.moveaxis(prototype, 1, 3)) if layout == "nhwc" else ([1, 3, 64, 64], prototype)
    )
    metadata = {
        "names": {"0": "a", "1": "b"},
        "stride": 32,
        "task": "segment",
        "imgsz": [64, 64],
        "end2end": False,
    }
    model = with_members(saved(models.constants(shape, table, prototype)), metadata_json=json.dumps(metadata))
    results = samesight.run(model, photos)
    found = results.by_image[0]
    assert results.labels[found.classes[0]] == "b"
    np.testing.assert_allclose(found.boxes, [[15, 13, 45, 27.9]], atol=0.1)
    assert samesight.tasks.detections.masks.decode(found.masks[0]).any(axis=0).nonzero()[0][
        [0, -1]
    ].tolist() == [
        15,
        29,
    ]


def test_yolo_v5_is_known_by_its_shape(saved, photos):
    table = np.zeros((1, 252, 7))
    table[0, :, :2] = np.linspace(0, 1, 252)[:, None]
    table[0, 9] = [0.5, 0.5, 0.5, 0.25, 1, 0, 0.8]
    found = samesight.run(saved(models.constants([1, 64, 64, 3], table)), photos).by_image[0]
    np.testing.assert_allclose(found.boxes, [[15, 13, 45, 27.9]], atol=0.1)


def test_a_map_of_classes_stays_whole_numbers(saved, photos):
    for argmax in (True, False):
        assert np.unique(
            samesight.run(
                saved(models.segmenter(argmax)), photos, decoder="auto" if argmax else "segmentation"
            )
            .by_image[3]
            .classes
        ).tolist() == [2]


def test_an_edge_tpu_model_is_checked_on_its_device(saved, photos, monkeypatch):
    plug_in(monkeypatch, "up")
    plain, compiled = saved(models.colours(), "plain.tflite"), saved(models.on_edgetpu())
    verdict = samesight.check(
        plain, photos, against=compiled, device="pci:0", decoder="tensors", precision="fp32"
    )
    assert [(side.runner, side.device) for side in (verdict.reference, verdict.candidate)] == [
        ("litert", "cpu"),
        ("edgetpu", "pci:0"),
    ]
    assert not verdict.same


def test_bench_names_the_operators_on_the_cpu_with_or_without_a_device(saved, photos, monkeypatch):
    model, named = saved(models.on_edgetpu()), "stay on the CPU: AVERAGE_POOL_2D, RESHAPE"
    plug_in(monkeypatch, "u")
    assert named in str(samesight.bench(model, photos, runs=1))
    plug_in(monkeypatch, "")
    with pytest.raises(SamesightError, match=f"finds no Edge TPU.*{named}"):
        samesight.bench(model, photos)


@pytest.mark.parametrize(
    ("build", "on", "message"),
    [
        (models.colours, "edgetpu", "edgetpu_compiler has compiled. Try --on litert"),
        (models.on_edgetpu, "litert", "Try --on edgetpu"),
        (models.colours, "litert:fp32", "is in int8, and runs as it is"),
        (models.two_inputs, None, "one image input"),
    ],
)
def test_what_does_not_fit_is_refused(saved, photos, monkeypatch, build, on, message):
    plug_in(monkeypatch, "u")
    with pytest.raises(SamesightError, match=message):
        samesight.run(saved(build()), photos, on=on)


def test_stored_settings_of_version_1_are_read_and_name_no_files(saved, photos):
    def stored(version, **settings):
        text = json.dumps({"format": "samesight-settings", "version": version, "settings": settings})
        return with_members(saved(models.colours("float32")), samesight_json=text)

    results = samesight.run(stored(1, size="12x8", scale=1, labels={"0": "red"}, decoder="tensors"), photos)
    assert results.labels == {0: "red"}
    np.testing.assert_allclose(*results.by_image[0].arrays.values(), [COLOURS[0]], rtol=1e-5)
    with pytest.raises(SamesightError, match="names another file"):
        samesight.run(stored(1, labels="names.txt"), photos)
    with pytest.raises(SamesightError, match="Upgrade samesight"):
        samesight.run(stored(2), photos)


def test_an_output_has_the_shape_that_running_gives_it(saved, photos):
    results = samesight.run(saved(models.reshaped_as_it_runs()), photos, decoder="tensors")
    first, *_ = results.by_image.values()
    assert [values.shape[-2:] for values in first.arrays.values()] == [(4096, 3)]
