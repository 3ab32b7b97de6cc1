import hashlib
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from samesight import SamesightError
from samesight.plugin import cache
from testkit.toy_onnx import write_onnx
from trt import Predictor
from trt.engines import library
from trt.engines.blobs import read_blob
from trt.fixtures import stand_in_tensorrt

ADDING = "(float[N, 1] x) => (float[N, 1] y) <float w = {{{}}}> {{ y = Add(x, w) }}"


def answer(path, **options):
    with Predictor(path, **options) as predictor:
        predictor.predict([1])
        return predictor.read_prediction_outputs()[0].item()


def test_an_engine_is_kept_by_model_options_version_and_gpu(stand_in, tmp_path):
    path = write_onnx(tmp_path / "m.onnx", ADDING.format(1))
    assert (answer(path), answer(path), len(stand_in.builds)) == (2, 2, 1)
    assert answer(write_onnx(path, ADDING.format(5))) == 6
    for options in ({"batch_size": 2}, {"precision": "fp16"}, {"tf32": True}):
        answer(path, **options)
    stand_in.cuda.gpu_name = b"Another"
    answer(path)
    stand_in.__version__ = "11.0"
    library._library_of.cache_clear()
    answer(path)
    assert len(stand_in.builds) == 7


@pytest.mark.parametrize("stale", [False, True])
def test_a_damaged_or_stale_engine_is_built_again(either_stand_in, tmp_path, stale):
    path = write_onnx(tmp_path / "m.onnx", ADDING.format(1))
    answer(path)
    [engine] = cache.cache_root().glob("*/model.engine")
    engine.write_bytes(engine.read_bytes().replace(b"10.99", b"10.98"))
    if stale:
        engine.with_suffix(".sha256").write_text(hashlib.sha256(engine.read_bytes()).hexdigest())
    assert (answer(path), answer(path), len(either_stand_in.builds)) == (2, 2, 2)


def test_timings_add_up_and_damaged_ones_are_dropped(stand_in, tmp_path):
    for constant in (1, 2):
        answer(write_onnx(tmp_path / "m.onnx", ADDING.format(constant)))
    [timings] = cache.cache_root().glob("*/timings")
    assert read_blob(timings) == b"xx"
    timings.write_bytes(timings.read_bytes()[:-1])
    answer(write_onnx(tmp_path / "m.onnx", ADDING.format(3)))
    assert read_blob(timings) == b"x"


def test_only_rtx_keeps_its_compiled_kernels(either_stand_in, tmp_path):
    path = write_onnx(tmp_path / "m.onnx", ADDING.format(1))
    assert answer(path) == answer(path)
    assert either_stand_in.kernel_blobs == [b"kernels"] * (either_stand_in.__name__ == "tensorrt_rtx")


def test_those_who_want_one_engine_at_once_build_it_once(stand_in, tmp_path, monkeypatch):
    """The lock is the file system's, and holds between threads as it does between processes."""
    build = stand_in_tensorrt.Builder.build_serialized_network
    monkeypatch.setattr(
        stand_in_tensorrt.Builder, "build_serialized_network", lambda *given: time.sleep(0.2) or build(*given)
    )
    path = write_onnx(tmp_path / "m.onnx", ADDING.format(1))
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(answer, [path] * 3)) == [2] * 3
    assert len(stand_in.builds) == 1


def test_a_plugin_library_is_loaded_and_is_part_of_the_key(stand_in, tmp_path):
    path, plugin = write_onnx(tmp_path / "m.onnx", ADDING.format(1)), tmp_path / "plugin.so"
    source = '#include <stdio.h>\nstatic int loaded = fclose(fopen(MARK, "w"));'
    command = [
        os.environ.get("CXX", "g++"),
        "-xc++",
        "-shared",
        "-fPIC",
        f'-DMARK="{tmp_path}/loaded"',
        "-",
        "-o",
        plugin,
    ]
    subprocess.run(command, input=source, text=True, check=True)
    assert (answer(path), answer(path, plugins=[plugin]), len(stand_in.builds)) == (2, 2, 2)
    assert (tmp_path / "loaded").exists()
    with pytest.raises(SamesightError, match="cannot load the plugin library"):
        answer(path, plugins=[path])
