"""The operators' tests beside an older torch, and those of `patch` on the real mmcv that was built for it.

bazel run //npu_ops:older_torch -- [--only NAME] [pytest's flags]
"""

import argparse
import subprocess
import sys

from bootstrap.steps import CHECKOUT
from npu_ops.benchmarks.environments import ENVIRONMENTS

_TESTS = ["adapters", "conversion", "iou", "nms", "roi_align", "patching", "exporting/exporting"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=ENVIRONMENTS, action="append")
    arguments, flags = parser.parse_known_args()
    failed = False
    for name in arguments.only or ENVIRONMENTS:
        python, variables = ENVIRONMENTS[name].python()
        names = _TESTS + ["tracing"] * (ENVIRONMENTS[name].mmcv is None)
        files = [f"npu_ops/{each}_test.py" for each in names]
        print(name, flush=True)
        # These builds of torch come without Triton.
        command = [python, "-m", "pytest", "-q", "--device=cpu", "-k", "not triton", *files, *flags]
        failed |= bool(subprocess.run(command, env=variables, cwd=CHECKOUT, check=False).returncode)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
