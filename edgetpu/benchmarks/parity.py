"""The engines' tests on the real tflite-runtime and on older LiteRTs, and Coral's models against tflite-runtime."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from edgetpu import BasicEngine
from edgetpu.benchmarks.peers import TFLITE_RUNTIME, in_tflite_runtime, public_data
from testkit.peers import with_packages

# The runtimes round a quantised layer in other ways, and a softmax widens that. A map's measure is its changed share.
_MOST_DIFFERENCE = {
    "mobilenet_v2_1.0_224_quant": 0.05,
    "mobilenet_v1_0.25_128_quant": 0.08,
    "coco_ssd_mobilenet_v1_1.0_quant_2018_06_29": 0.03,
    "deeplabv3_mnv2_dm05_pascal_quant": 0.01,
    "keras_lstm_mnist_ptq": 0.01,
}


def _difference(model: Path) -> float:
    engine = BasicEngine(model)
    shape = engine.inputs[0].shape
    image = Image.open(model.with_name("cat.bmp")).convert("RGB" if len(shape) == 4 else "L")
    tensor = np.asarray(image.resize((shape[2], shape[1])))[None]
    gaps = np.abs(engine.run_inference(tensor)[1] - in_tflite_runtime(model, tensor, 1)[0])
    if len(engine.outputs) == 4:
        # The best detection's box, class and score. The rest are nearly tied.
        return float(gaps[[0, 1, 2, 3, 40, 50]].max())
    return float(np.mean(gaps > 0) if len(engine.outputs[0].shape) == 3 else gaps.max())


def main() -> int:
    failed = False
    for stem, most in _MOST_DIFFERENCE.items():
        difference = _difference(public_data() / f"coral/{stem}.tflite")
        print(f"{stem}: {difference:.4f} from tflite-runtime, of {most} allowed", flush=True)
        failed |= not difference <= most
    tests = [
        str(Path(__file__).parents[1] / name) for name in ("engines_test.py", "devices_test.py", "harness")
    ]
    for packages in (TFLITE_RUNTIME, ["ai-edge-litert==2.2.0"], ["ai-edge-litert==2.3.0"]):
        print(f"\nThe tests, with {' and '.join(packages)}", flush=True)
        command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--device=cpu", *tests]
        failed |= bool(subprocess.run(command, env=with_packages(*packages), check=False).returncode)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
