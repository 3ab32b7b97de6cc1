import pytest

from samesight.gate.devices import ACCELERATORS, has_device
from testkit import selection


@pytest.mark.parametrize(
    ("path", "content", "found"),
    [
        ("dev/nvidia0", "", ["gpu"]),
        ("dev/nvidiactl", "", []),
        ("dev/apex_0", "", ["edgetpu"]),
        ("dev/davinci3", "", ["npu"]),
        ("sys/bus/usb/devices/2-1/uevent", "DEVTYPE=usb_device\nPRODUCT=18d1/9302/100\n", ["edgetpu"]),
        ("sys/bus/usb/devices/2-1/uevent", "PRODUCT=18d1/4ee7/100\n", []),
    ],
)
def test_a_device_is_known_by_its_file(tmp_path, path, content, found):
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text(content)
    assert [device for device in ACCELERATORS if has_device(device, tmp_path)] == found


def test_bazel_finds_the_same_devices_here():
    assert list(map(has_device, ACCELERATORS)) == list(map(selection.has_device, ACCELERATORS))
