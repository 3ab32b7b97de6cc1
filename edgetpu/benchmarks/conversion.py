"""The way from PyTorch to int8 that docs/edgetpu.md gives, on ResNet-50."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from edgetpu import ClassificationEngine
from edgetpu.adapters import classify
from edgetpu.benchmarks.peers import in_tflite_runtime, public_data
from edgetpu.conversion.obstacles import obstacles
from edgetpu.utils.edgetpu import make_interpreter, run_inference
from testkit.inputs import model_folder
from testkit.peers import LITERT_TORCH, with_packages

_PLATYPUS = 103


def _samesight(*arguments: object) -> None:
    words = list(map(str, arguments))
    print("\n$ samesight", *words, flush=True)
    subprocess.run([sys.executable, "-m", "samesight", *words], env=with_packages(*LITERT_TORCH), check=True)


def main() -> int:
    photos, platypus = sorted((public_data() / "coco").rglob("*.jpg")), public_data() / "images/platypus.jpg"
    calibration, unseen = photos[::2], photos[1::2]
    with tempfile.TemporaryDirectory() as folder:
        in_float, in_int8 = Path(folder, "float.tflite"), Path(folder, "int8.tflite")
        _samesight("convert", model_folder("resnet"), "--out", in_float)
        _samesight("convert", in_float, *calibration, "--precision", "int8", "--out", in_int8)
        _samesight("check", model_folder("resnet"), *unseen, "--against", in_float)
        _samesight("check", in_float, *unseen, "--against", in_int8)
        pixels = np.asarray(Image.open(platypus).resize((224, 224)))[None]
        # The compiler is not to be had here. The TFLite of its year stands in for its reader.
        old = in_tflite_runtime(in_int8, pixels, 1, oldest=True)[0]
        seen = [
            ClassificationEngine(path).classify_with_image(platypus, -np.inf)[0][0]
            for path in (in_float, in_int8)
        ]
        interpreter = make_interpreter(in_int8)
        run_inference(interpreter, pixels.tobytes())
        seen.append(classify.get_classes(interpreter, 1)[0].id)
        problems = obstacles(in_int8.read_bytes())
    print(
        f"\nThe platypus is class {seen} here, and {old.argmax()} in tflite-runtime 2.7. Obstacles: {problems}"
    )
    return int({*seen, old.argmax()} != {_PLATYPUS} or bool(problems))


if __name__ == "__main__":
    sys.exit(main())
