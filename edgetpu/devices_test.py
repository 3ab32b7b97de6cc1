import os

import numpy as np
import pytest

import samesight
from edgetpu import BasicEngine, EngineError, list_edge_tpus
from edgetpu.basic import edgetpu_utils
from edgetpu.fixtures import models
from edgetpu.fixtures.stand_ins import plug_in
from edgetpu.harness import diagnosis


def ran_on(engine):
    """The stand-in device's place in the list, from 1."""
    return engine.run_inference(np.zeros(288, np.uint8))[1][0] * 256


def test_engines_are_spread_shared_and_give_devices_back(saved, monkeypatch, runtime):
    plug_in(monkeypatch, "upp")
    path = saved(models.on_edgetpu())
    first, second, chosen = BasicEngine(path), BasicEngine(path), BasicEngine(path, "pci:0")
    assert [(engine.device_path(), ran_on(engine)) for engine in (first, second, chosen)] == [
        ("usb:0", 1),
        ("pci:0", 2),
        ("pci:0", 2),
    ]
    assert edgetpu_utils.ListEdgeTpuPaths(edgetpu_utils.EDGE_TPU_STATE_UNASSIGNED) == ("pci:1",)
    first.close()
    del second
    assert [device.engines for device in list_edge_tpus()] == [0, 1, 0]


@pytest.mark.parametrize(
    ("devices", "kind", "wanted", "advice"),
    [
        ("u", "absent", None, "Install a libedgetpu"),
        ("", "sound", None, "gasket-dkms"),
        ("u", "sound", "pci", "usb:0"),
    ],
)
def test_a_missing_device_says_what_to_do(saved, monkeypatch, runtime, devices, kind, wanted, advice):
    plug_in(monkeypatch, devices, kind)
    with pytest.raises(EngineError, match=f"model.tflite needs an Edge TPU.*{advice}"):
        BasicEngine(saved(models.on_edgetpu()), wanted)


@pytest.mark.parametrize("kind", ["old", "old_registration"])
def test_a_library_for_another_runtime_is_an_error_and_no_crash(saved, monkeypatch, runtime, kind):
    plug_in(monkeypatch, "u", kind)
    with pytest.raises(EngineError, match="Install a libedgetpu that is built for"):
        BasicEngine(saved(models.on_edgetpu()))


def test_a_model_for_the_cpu_does_not_pass_for_one_on_a_device(saved, monkeypatch, runtime):
    plug_in(monkeypatch, "u")
    with pytest.raises(ValueError, match="not compiled for the Edge TPU"):
        BasicEngine(saved(models.colours()), "usb:0")


@pytest.mark.parametrize(
    ("kind", "finding"),
    [
        ("sound", "fits LiteRT"),
        ("old", "older TensorFlow"),
        ("old_registration", "older TensorFlow"),
        ("crashing", "crashed" if os.name == "posix" else "ended with status 3"),
    ],
)
def test_doctor_tests_the_delegate_in_a_child(monkeypatch, kind, finding):
    plug_in(monkeypatch, "p", kind)
    [(name, about)] = diagnosis.devices().items()
    assert name == "pci:0"
    assert finding in about


@pytest.mark.posix
def test_doctor_finds_a_coral_that_has_no_library(monkeypatch, tmp_path):
    plug_in(monkeypatch, "", "absent")
    assert "no Coral device" in diagnosis.devices(tmp_path)["edgetpu"]
    for name, kind in (("2-1", "usb_device"), ("2-1:1.0", "usb_interface")):
        (tmp_path / "bus/usb/devices" / name).mkdir(parents=True)
        (tmp_path / "bus/usb/devices" / name / "uevent").write_text(f"DEVTYPE={kind}\nPRODUCT=1a6e/89a/100\n")
    assert "at usb 2-1, but cannot use" in diagnosis.devices(tmp_path)["edgetpu"]


def test_doctor_lists_both_runners(monkeypatch):
    plug_in(monkeypatch, "u")
    found = samesight.doctor()
    native = {support[:3] for support in found.runners if support.state == "native"}
    assert native >= {("litert", "cpu", "int8"), ("edgetpu", "usb:0", "int8")}
    assert "Coral Edge TPU at /stand-in/0" in str(found)


@pytest.mark.edgetpu
def test_the_real_delegate_fits():
    assert all("fits LiteRT" in about for about in diagnosis.devices().values())
