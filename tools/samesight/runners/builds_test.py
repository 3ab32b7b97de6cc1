import json

import numpy as np
import pytest
import torch

import samesight
from samesight.base.errors import SamesightError
from samesight.runners.cpu_engine import CpuEngine
from samesight.testing import toy_models
from testkit.toy_images import SIZES, write_images

FEATURES = "samesight.testing.toy_models:Features"
SUFFIXES = {"onnxruntime": ".onnx", "openvino": ".onnx", "compiled": ".pt2"}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    folder = tmp_path / "Zoë's cache"
    monkeypatch.setenv("SAMESIGHT_CACHE", str(folder))
    return folder


@pytest.fixture
def images(tmp_path):
    return write_images(tmp_path)


def builds(cache, on="onnxruntime"):
    """Each build's file, with what changes if it is written again."""
    return {path: path.stat().st_ino for path in cache.glob(f"*/*{SUFFIXES[on.partition(':')[0]]}")}


def assert_same(model, images, on="onnxruntime", device="cpu", **settings):
    verdict = samesight.check(model, images, on=on, device=device, **settings)
    assert verdict.same, str(verdict)


def test_one_compilation_serves_all_sizes_and_is_kept(tmp_path, cache, device, monkeypatch):
    monkeypatch.setattr(CpuEngine, "is_installed", lambda: False)
    images = write_images(tmp_path, [(2, 2), *SIZES, (333, 20), (1, 9)])
    assert_same(FEATURES, images, "compiled", device)
    first = builds(cache, "compiled")
    assert_same(FEATURES, images[::-1], "compiled", device)
    assert len(first) == 1
    assert builds(cache, "compiled") == first


@pytest.mark.parametrize("first", [(64, 64), (4, 90), (3, 3), (1, 1)], ids=str)
def test_one_export_serves_all_sizes_whichever_comes_first(tmp_path, cache, first):
    assert_same(FEATURES, write_images(tmp_path, [first, *SIZES]))
    assert len(builds(cache)) == 1


@pytest.mark.parametrize("on", ["onnxruntime", pytest.param("compiled:fp16", marks=pytest.mark.manual)])
def test_a_module_that_branches_on_the_size_gets_a_build_for_each_branch(images, cache, on):
    assert_same("samesight.testing.toy_models:TurnsPortraits", images, on)
    assert len(builds(cache, on)) == 2


def test_a_layout_with_its_channels_last_is_free_in_height_and_width(images, cache):
    assert_same("samesight.testing.toy_models:ChannelsLast", images, layout="nhwc")
    assert len(builds(cache)) == 1


def test_runners_that_read_onnx_share_a_build_whichever_image_comes_first(images, cache):
    assert_same(FEATURES, images)
    first = builds(cache)
    assert_same(FEATURES, images[::-1], "openvino")
    assert builds(cache) == first


def test_other_weights_constants_or_sizes_are_never_served_an_old_build(images, cache):
    torch.manual_seed(0)
    model = toy_models.Scaled(1.0)
    assert_same(model, images, size=16)
    model.factor = -1.0
    assert_same(model, images, size=16)
    model.head.weight.data.neg_()
    assert_same(model, images, size=16)
    assert_same(model, images, size=24)
    assert len(builds(cache)) == 4


def flip_a_byte(build):
    content = bytearray(build.read_bytes())
    content[len(content) // 2] ^= 0x40
    build.write_bytes(content)


def rewrite_record(text):
    return lambda build: build.with_suffix(".json").write_text(text)


def change_conditions(build):
    record = build.with_suffix(".json")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"conditions": ["shape[2] >"]}))


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_byte,
        change_conditions,
        pytest.param(lambda build: build.write_bytes(b""), id="empty build", marks=pytest.mark.manual),
        pytest.param(lambda build: build.unlink(), id="no build", marks=pytest.mark.manual),
        pytest.param(rewrite_record(""), id="empty record", marks=pytest.mark.manual),
        pytest.param(rewrite_record("[]"), id="other record", marks=pytest.mark.manual),
    ],
)
def test_a_damaged_entry_is_built_again(images, cache, damage, caplog):
    model = "samesight.testing.toy_models:takes_32_pixels"
    before = samesight.run(model, images[0], on="onnxruntime", size=32)
    [build] = builds(cache)
    damage(build)
    with caplog.at_level("INFO", "samesight"):
        after = samesight.run(model, images[0], on="onnxruntime", size=32)
    assert f"{build} is damaged, and is built again" in caplog.messages
    np.testing.assert_array_equal(after.by_image[0].probabilities, before.by_image[0].probabilities)


def test_a_cache_that_cannot_be_written_says_how_to_move_it(images, cache):
    cache.write_text("a file is in the folder's way")
    with pytest.raises(SamesightError, match=r"cannot write to the cache in .*Zoë's cache.*SAMESIGHT_CACHE"):
        samesight.run(FEATURES, images, on="onnxruntime")


def test_a_build_that_fails_leaves_nothing_behind(images, cache, monkeypatch):
    def fill_the_disk(program, path):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("samesight.runners.onnx_export._write", fill_the_disk)
    with pytest.raises(SamesightError, match=r"No space left on device\. Free some space"):
        samesight.run(FEATURES, images, on="onnxruntime")
    assert {path.name for path in cache.glob("*/*")} <= {"lock"}


@pytest.mark.parametrize("on", SUFFIXES)
def test_a_module_that_cannot_be_exported_is_an_error_and_no_fallback(images, on):
    with pytest.raises(
        SamesightError, match=f"cannot build .*BranchesOnPixels for {on}:fp32.*another runner"
    ):
        samesight.run("samesight.testing.toy_models:BranchesOnPixels", images, on=on)


@pytest.mark.parametrize("on", ["torch", *SUFFIXES])
def test_a_module_that_does_not_fit_its_input_says_what_it_was_given(images, on):
    with pytest.raises(SamesightError, match=r"takes_32_pixels .*\[1, 3, 64, 64\].*Check --size"):
        samesight.run("samesight.testing.toy_models:takes_32_pixels", images, on=on)


def test_an_operator_that_onnx_lacks_is_named(images):
    with pytest.raises(SamesightError, match=r"the export to ONNX failed: [^\x1b]*bessel_j0"):
        samesight.run("samesight.testing.toy_models:Exotic", images, on="onnxruntime")


def test_a_module_for_one_small_size_is_built_for_that_size(tmp_path):
    assert_same("samesight.testing.toy_models:takes_32_pixels", write_images(tmp_path, [(32, 32)] * 2))
