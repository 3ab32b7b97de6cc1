"""How long `explain` takes on a program around a nano YOLO, with 24 photographs.

    bazel run //tools/samesight:explaining -- MODEL.onnx

The program is that of the public data. Its own run over the photographs is the peer.
"""

import argparse
import json
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from testkit.inputs import declared_folder

_PHOTOGRAPHS = 24
# With the causes that must be named. The last are too many to find without tensors, so that search runs to its end.
_FAULTS = {
    "": [],
    "pad-blue": ["pad_value"],
    "pad-kept": ["box_shift"],
    "uv-swap row-stride bicubic pad-black": None,
}


def _timed(command: list[str]) -> list[float]:
    """When each line of its progress came, and when it ended."""
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        times = [time.perf_counter() - started for _ in process.stderr or ()]
    return [*times, time.perf_counter() - started]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--public-data", type=Path, default=declared_folder("public_data"))
    options = parser.parse_args()
    if not (data := options.public_data):
        parser.error("name the folder with field/ and zoo/ by --public-data")
    with tempfile.TemporaryDirectory() as folder:
        photos, report = Path(folder, "photos"), Path(folder, "report.json")
        photos.mkdir()
        for path in sorted((data / "zoo/photos").glob("*.jpg"))[:_PHOTOGRAPHS]:
            shutil.copy(path, photos)
        program = [sys.executable, str(data / "field/port.py"), options.model]
        own = _timed([*program, str(photos), str(report)])[-1]
        print(f"The program's own run takes {own:.1f} s.")
        for faults, expected in _FAULTS.items():
            for tensors, start in (("seen", ""), ("not seen", "env -u SAMESIGHT_TENSORS ")):
                against = f"cmd:{start}{shlex.join(program)} {{images}} {{out}} {faults}"
                explain = ["explain", options.model, str(photos), "--against", against, "--json", str(report)]
                times = _timed([sys.executable, "-m", "samesight", *explain, "--threads", "2", "--fresh"])
                found = json.loads(report.read_text())
                causes = [cause["id"] for cause in found["causes"]]
                if found["verdict"] != ("different" if faults else "same") or expected not in (None, causes):
                    raise SystemExit(f"{faults}: {found['verdict']}, with {causes}")
                print(
                    f"{faults or 'sound'}, tensors {tensors}: {times[-1]:.1f} s, {times[-1] / own:.1f} times that, "
                    f"silent for at most {np.diff([0, *times]).max():.0f} s; {', '.join(causes) or 'no cause'}"
                )
    return 0


if __name__ == "__main__":
    sys.exit(main())
