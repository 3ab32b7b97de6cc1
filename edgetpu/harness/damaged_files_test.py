"""The command, as a shell runs it, on files with a flipped bit."""

import os
import subprocess
import sys

import numpy as np
from PIL import Image

from edgetpu.fixtures import models

# The command forks for each file, so one interpreter and its imports serve them all.
PROGRAM = """
import sys
import edgetpu.harness.formats, edgetpu.harness.runners, ai_edge_litert.schema_py_generated, samesight.commands.run
from samesight.cli import main

for model in sys.argv[1:]:
    sys.argv[1:] = ["run", model, "photo.png", "--threads", "1", "--quiet"]
    print(f"status {main()}", end="\\0", flush=True)
"""


def flipped(content, at, bit):
    return content[:at] + bytes([content[at] ^ 1 << bit]) + content[at + 1 :]


def test_no_damage_ends_the_command_by_a_signal(tmp_path):
    random = np.random.default_rng(0)
    Image.fromarray(random.integers(0, 256, (8, 12, 3), np.uint8)).save(tmp_path / "photo.png")
    damaged = [
        flipped(whole, random.integers(len(whole)), random.integers(8))
        for whole in (models.ssd(), models.reshaped_as_it_runs(), models.hybrid("DEPTHWISE_CONV_2D"))
        for _ in range(3)
    ]
    # LiteRT follows the offsets in a custom operator's options unchecked.
    damaged.append(models.ssd(packed_options=b"\xff\xff\xff\x7f\x26\x04"))
    names = [f"model{index}.tflite" for index in range(len(damaged))]
    for name, content in zip(names, damaged, strict=True):
        (tmp_path / name).write_bytes(content)
    said = subprocess.check_output(
        [sys.executable, "-B", "-c", PROGRAM, *names],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ).split("\0")
    for name, text in zip(names, said[:-1], strict=True):
        assert text.endswith("status 0") or (text.endswith("status 2") and name in text), text
        assert "Traceback" not in text
    assert f"the work on {names[-1]} crashed with SIG" in said[-2]
