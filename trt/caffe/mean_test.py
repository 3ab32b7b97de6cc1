import numpy as np
import pytest

from samesight import SamesightError
from trt.caffe.mean import read_mean
from trt.caffe.schema import Blob
from trt.fixtures.caffe_files import blob
from trt.fixtures.imported import noise


def test_a_binaryproto(tmp_path):
    content = blob(noise(1, 3, 4, 5)).SerializeToString()
    (tmp_path / "mean.binaryproto").write_bytes(content)
    np.testing.assert_array_equal(read_mean(tmp_path / "mean.binaryproto"), noise(1, 3, 4, 5)[0])
    (tmp_path / "mean.binaryproto").write_bytes(content[:100])
    with pytest.raises(SamesightError, match=r"mean\.binaryproto: cannot read"):
        read_mean(tmp_path / "mean.binaryproto")


@pytest.mark.parametrize(
    ("stored", "expected"),
    [((3, 4, 5), (3, 4, 5)), ((1, 3, 4, 5), (3, 4, 5)), ((4, 5), (1, 4, 5)), ((3,), (3, 1, 1))],
)
def test_an_npy(tmp_path, stored, expected):
    np.save(tmp_path / "mean.npy", np.ones(stored))
    mean = read_mean(tmp_path / "mean.npy")
    assert (mean.shape, mean.dtype) == (expected, np.float32)


@pytest.mark.parametrize(
    "array",
    [
        np.ones((8, 8, 3)),
        np.ones((2, 3, 4, 5)),
        np.ones(0),
        np.array([np.nan]),
        np.array(["1"]),
        np.array([{}]),
    ],
)
def test_what_is_no_mean_image_is_refused(tmp_path, array):
    np.save(tmp_path / "mean.npy", array)
    with pytest.raises(SamesightError, match=r"mean\.npy"):
        read_mean(tmp_path / "mean.npy")


def test_numbers_that_are_not_packed(tmp_path):
    shape = Blob(num=1, channels=3, height=4, width=5).SerializeToString()
    tagged = b"".join(b"\x2d" + number.tobytes() for number in noise(3, 4, 5).flat)
    (tmp_path / "mean.binaryproto").write_bytes(shape + tagged)
    np.testing.assert_array_equal(read_mean(tmp_path / "mean.binaryproto"), noise(3, 4, 5))
