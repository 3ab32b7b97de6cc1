import numpy as np
import onnx
import pytest

from trt.fixtures import small


@pytest.fixture(params=["tensorrt", "tensorrt_rtx"])
def either_stand_in(request, monkeypatch, tmp_path):
    return _stand_in(monkeypatch, tmp_path, request.param)


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    return _stand_in(monkeypatch, tmp_path, "tensorrt")


def _stand_in(monkeypatch, tmp_path, name):
    from trt.fixtures.stand_in_tensorrt import plug_in

    monkeypatch.setenv("SAMESIGHT_CACHE", str(tmp_path / "cache"))
    return plug_in(monkeypatch, name)


@pytest.fixture(params=["onnx", "caffe", "uff"])
def classifier(request, tmp_path):
    """A small one's graph and weights, in each format."""
    if request.param == "uff":
        return small.write_uff(tmp_path), None
    files = small.write_caffe(tmp_path)
    if request.param == "caffe":
        return files
    from trt.caffe.importer import import_caffe

    onnx.save(import_caffe(*files), tmp_path / "small.onnx")
    return tmp_path / "small.onnx", None


@pytest.fixture
def pixels():
    """Eight inputs for it, with the channels first."""
    return np.random.default_rng(0).random((8, 3, 16, 16), np.float32)
