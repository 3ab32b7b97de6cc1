"""The real mmcv and MMRotate with `patch` against without it, and MMRotate's detectors as ONNX.

bazel run //npu_ops:patched -- [--only NAME] [--parts operators models onnx]
"""

import argparse
import subprocess
import sys

from npu_ops.benchmarks.environments import ENVIRONMENTS


def main() -> int:
    names = [name for name, environment in ENVIRONMENTS.items() if environment.mmrotate]
    parts = ["operators", "models", "onnx"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=names, action="append")
    parser.add_argument("--parts", choices=parts, nargs="+", default=parts)
    arguments, failed = parser.parse_args(), False
    for name in arguments.only or names:
        python, variables = ENVIRONMENTS[name].python()
        command = [python, "-Wignore", "-m", "npu_ops.benchmarks.patched_child", *arguments.parts]
        failed |= bool(subprocess.run(command, env=variables, check=False).returncode)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
