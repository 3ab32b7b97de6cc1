"""pycoral's name for `dataset_utils`."""

from edgetpu.utils.dataset_utils import read_label_file

__all__ = ["read_label_file"]
