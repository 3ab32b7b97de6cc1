"""A folder as a user has it: a model, photographs, and a program that should see the same."""

import os
import shlex
import shutil
import sys
import time
from pathlib import Path

import psutil

from testkit.toy_images import write_images
from testkit.toy_onnx import grid_detector

PYTHON = shlex.quote(sys.executable)
ODD_NAMES = ["it's", 'a "b"', "$(touch marked)", "`touch marked`", "x; touch marked", "-n", "{out}", "é\n*"]


def enter_project(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(os.path.abspath, sys.path)))
    # Bazel sets it, and a script would then not find the modules beside it.
    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)
    grid_detector(Path("model.onnx"))
    Path("photos").mkdir()
    write_images(Path("photos"), [(64, 64)] * 4)
    shutil.copyfile(Path(__file__).with_name("grid_app.py"), "app.py")


def shift_app(pixels):
    Path("app.py").write_text(Path("app.py").read_text().replace("SHIFT = 0", f"SHIFT = {pixels}"))


def script(body, name="run.py"):
    """The start of a command that runs this code, with the app at hand."""
    Path(name).write_text(f"import app, json, os, sys\nfrom pathlib import Path\n{body}\n")
    return f"{PYTHON} {name}"


def oddly_named():
    Path("odd").mkdir()
    for path, name in zip(write_images(Path("odd"), [(64, 64)] * len(ODD_NAMES)), ODD_NAMES, strict=True):
        path.rename(f"odd/{name}.png")
    return "odd"


def soon(condition):
    end = time.monotonic() + 30
    while not condition() and time.monotonic() < end:
        time.sleep(0.02)
    return condition()


def have_ended(file):
    """file: holds their process ids."""

    def is_alive(pid):
        try:
            return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    pids = Path(file).read_text().split()
    return bool(pids) and soon(lambda: not any(map(is_alive, pids)))
