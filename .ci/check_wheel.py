"""Checks the C++ libraries of an installed wheel. It needs only the base dependencies."""

import importlib.util
import math
import re
import sys
from pathlib import Path

import numpy as np

from npu_ops.kernels.arrays import iou
from samesight.base import native


def load(package: str, name: str) -> None:
    spec = importlib.util.find_spec(package)
    assert spec and spec.origin
    folder = Path(spec.origin).with_name(name)
    assert (folder / native.LIBRARY).exists(), f"the wheel has no library in {folder}"
    native.load_library(folder)


def openmp_runtimes() -> set[str]:
    return set(re.findall(r"libgomp[^./]*", Path("/proc/self/maps").read_text()))


def main() -> None:
    load("edgetpu", "cpp")
    load("samesight.engine", "kernels")
    load("npu_ops", "kernels")
    is_linux = sys.platform == "linux"
    assert not (is_linux and openmp_runtimes()), (
        "the engines and npu_ops use no OpenMP, and must load on a board without it"
    )
    load("detectors", "kernels")
    assert not is_linux or openmp_runtimes() == {"libgomp"}, (
        "a renamed copy of libgomp would start threads beside torch's"
    )

    # A square and its turn by 45 degrees share an octagon.
    square, diamond = np.array([[0, 0, 2, 2, 0], [0, 0, 2, 2, math.pi / 4]])
    assert math.isclose(iou(square, diamond), math.sqrt(0.5))
    print("The wheel's libraries load and compute.")


if __name__ == "__main__":
    main()
