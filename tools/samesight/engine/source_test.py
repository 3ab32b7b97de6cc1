import os
import platform
import subprocess
import sys

import pytest

from samesight.testing.onnx_sketch import Sketch

# In a process of its own, whose heap has no room that earlier tests freed. The first model loads the libraries.
_GROWTH = """
import sys, pathlib, numpy, psutil
from samesight.engine.model import CompiledModel
from samesight.onnx_tools.files import read_onnx

small, large = map(pathlib.Path, sys.argv[1:])
inputs = {"x": numpy.ones((1, 512), numpy.float32)}
CompiledModel(small, 1)(inputs)
before = psutil.Process().memory_info().rss
# As the command does for its settings. From then on glibc takes blocks of that size from its heap.
read_onnx(large)
model = CompiledModel(large, 1)
model(inputs)
print(psutil.Process().memory_info().rss - before)
"""


def layers(path, count):
    sketch, x = Sketch((1, 512)), "x"
    for _ in range(count):
        x = sketch("Relu", sketch("MatMul", x, sketch.normal(512, 512, scale=0.06)))
    return sketch.save(path, [x])


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other heaps are not trimmed")
def test_the_process_holds_the_weights_once(tmp_path):
    small, large = layers(tmp_path / "small.onnx", 1), layers(tmp_path / "large.onnx", 24)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    growth = int(subprocess.check_output([sys.executable, "-c", _GROWTH, small, large], env=environment))
    assert 0.5 < growth / large.stat().st_size < 1.4
