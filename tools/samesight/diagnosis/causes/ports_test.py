from pathlib import Path

import pytest

import samesight
from samesight.runners.onnx_runtime import OnnxRuntime
from samesight.runners.open_vino import OpenVino
from testkit.toy_images import write_many
from testkit.toy_onnx import grid_detector


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_many(Path("photos"), 12)
    grid_detector(Path("model.onnx"))
    grid_detector(Path("port.onnx"))


@pytest.mark.parametrize(
    ("faulty", "on", "sound"), [(OpenVino, "openvino", "onnxruntime"), (OnnxRuntime, None, "openvino")]
)
def test_a_runtime_s_fault_is_not_laid_on_the_file(faulty, on, sound, monkeypatch):
    def run(self, inputs, real=faulty.run):
        outputs = real(self, inputs)
        return outputs | {"boxes": outputs["boxes"] + 3} if self.graph.path.name == "port.onnx" else outputs

    monkeypatch.setattr(faulty, "run", run)
    verdict = samesight.check("model.onnx", "photos", against="port.onnx", on=on, device="cpu")
    assert (verdict.exit_status, [(cause.id, cause.flags) for cause in verdict.causes]) == (
        1,
        [("runtime", ("--on", sound))],
    )
    assert f"{on or 'onnxruntime'} is at fault, and not port.onnx" in str(verdict)


def test_a_file_s_fault_shows_on_both():
    verdict = samesight.check(
        "model.onnx", "photos", against=grid_detector(Path("port.onnx"), shift=3), device="cpu"
    )
    assert [cause.id for cause in verdict.causes] == ["box_shift"]
    assert "port.onnx differs on openvino too, so onnxruntime is not at fault." in verdict.notes
