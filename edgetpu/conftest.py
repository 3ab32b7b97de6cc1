import pytest

from edgetpu.fixtures.stand_ins import provide_tflite_runtime


@pytest.fixture
def saved(tmp_path):
    """Writes a model's bytes to a file, and gives its path."""

    def save(content, name="model.tflite"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


@pytest.fixture(scope="session")
def _tflite_runtime(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        provide_tflite_runtime(monkeypatch, tmp_path_factory.mktemp("packages"))
        yield


@pytest.fixture(params=["litert", "tflite-runtime"])
def runtime(request, monkeypatch, _tflite_runtime):
    monkeypatch.setenv("EDGETPU_RUNTIME", request.param)
    return request.param
