"""Other releases of the runtime, each with packages of its own."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from bootstrap.conda import conda_prefix
from edgetpu.benchmarks import interpreter
from samesight.plugin import Array
from testkit.inputs import declared_folder
from testkit.peers import with_packages

TFLITE_RUNTIME = ("tflite-runtime==2.14.0", "numpy==1.26.4")


def public_data() -> Path:
    folder = declared_folder("public_data")
    if folder is None:
        sys.exit("Run this with `bazel run`, and --repo_env=SAMESIGHT_PUBLIC_DATA=FOLDER.")
    return folder / "data"


def in_tflite_runtime(model: Path, tensor: Array, threads: int, oldest: bool = False) -> tuple[Array, float]:
    """The outputs, dequantised and joined, and the seconds of a run. The oldest release is of 2021."""
    python, environment = sys.executable, with_packages(*TFLITE_RUNTIME)
    if oldest:
        python = str(conda_prefix("python-of-2021", ["python=3.9"]) / "bin/python")
        environment = with_packages("tflite-runtime==2.7.0", "numpy==1.26.4", python="3.9")
    with tempfile.TemporaryDirectory() as folder:
        given, answer = Path(folder, "input.npy"), Path(folder, "answer.npz")
        np.save(given, tensor)
        arguments = ["tflite_runtime", str(model), str(given), str(threads), str(answer)]
        subprocess.run([python, interpreter.__file__, *arguments], env=environment, check=True)
        with np.load(answer) as found:
            return found["joined"], float(found["seconds"])
