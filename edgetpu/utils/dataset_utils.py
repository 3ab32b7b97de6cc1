from samesight import load_labels
from samesight.plugin import StrPath

__all__ = ["read_label_file"]


def read_label_file(file_path: StrPath) -> dict[int, str]:
    """Class names by id, from any file that `samesight.load_labels` reads."""
    return load_labels(file_path)
