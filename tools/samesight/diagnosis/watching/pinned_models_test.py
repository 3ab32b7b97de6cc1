"""The part at fault in a program whose tensors are hidden, and whose results show nothing."""

import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import samesight
from samesight.diagnosis.causes import imitation
from samesight.sides.programs.function import Function
from samesight.sides.programs.substitution import View
from samesight.testing.letterbox_app import SETTINGS, detect, with_models
from samesight.testing.toy_programs import PYTHON

APP = """
import json, os, sys, onnxruntime
from PIL import Image
from samesight.testing.letterbox_app import detect

os.environ.pop("SAMESIGHT_TENSORS", None)
DEFAULT = "../damaged.onnx"
session = onnxruntime.InferenceSession(sys.argv[1])
images = {name: Image.open(f"{sys.argv[2]}/{name}") for name in os.listdir(sys.argv[2])}
found = {name: list(detect(session, image, tensor=lambda x: x * 0 - 9)) for name, image in images.items()}
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return with_models(tmp_path_factory.mktemp("program"))


@pytest.fixture
def no_search(monkeypatch):
    """It finds none of these faults, and takes most of the time."""
    monkeypatch.setattr(imitation, "_MOST_RUNS", -1)


def test_a_view_leads_each_way_of_naming_a_file_to_other_contents(tmp_path, monkeypatch):
    for name in ("view", "build", "my models"):
        (tmp_path / name).mkdir()
    file = tmp_path / "my models/model.onnx"
    file.write_text("real")
    file.with_name("labels.txt").write_text("labels")
    monkeypatch.chdir(tmp_path / "build")
    view = View(tmp_path / "view", file, b"other")
    flag, beside, longer = view.words([f"--model={file}", f"{file.parent}/", f"{file}.data"], [file.parent])
    for path in (
        view.working_directory / "../my models/model.onnx",
        Path(flag[8:]),
        Path(beside, "model.onnx"),
    ):
        assert (path.read_text(), path.with_name("labels.txt").read_text()) == ("other", "labels")
        assert path.stat().st_mtime_ns == file.stat().st_mtime_ns
    shutil.rmtree(tmp_path / "view")
    assert (longer, file.read_text(), len(list(file.parent.iterdir()))) == (f"{file}.data", "real", 2)


@pytest.mark.usefixtures("no_search")
def test_a_command_is_given_a_stand_in_for_the_file_that_it_loads(folder, monkeypatch):
    (folder / "build").mkdir()
    monkeypatch.chdir(folder / "build")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(os.path.abspath, sys.path)))
    # It has no ending, as an executable has none.
    Path("app").write_text(APP)
    against = f"cmd:{PYTHON} app ../model.onnx {{images}}"
    verdict = samesight.check(folder / "model.onnx", folder / "photos", against=against, **SETTINGS)
    assert (verdict.causes, list(verdict.parts)) == ((), ["input"])
    assert "our input tensor built in, the program gives the reference's results" in str(verdict)
    assert {path.name for path in verdict.candidate.files} == {"app", "model.onnx", "damaged.onnx"}


def stretched(run, image):
    rows = list(
        detect(run, image.resize((64, 64), Image.Resampling.BILINEAR), tensor=lambda x: np.roll(x, 9, 3))
    )
    return [row | {"bbox": (row["bbox"] * np.tile(image.size, 2) / 64).tolist()} for row in rows]


class Hidden:
    """A runtime whose method was bound before the hooks came."""

    def __init__(self, model, is_faulty):
        self._run, self._is_faulty = onnxruntime.InferenceSession(model).run, is_faulty and b"Conv" in model

    def run(self, names, feed):
        # It spares the scores, as a fault of the output code would.
        return [
            x + self._is_faulty * np.sin(40 * x[..., 1:2]) * np.eye(8)[0] / 20 for x in self._run(names, feed)
        ]


@pytest.mark.usefixtures("no_search")
@pytest.mark.parametrize(
    ("code", "faulty_runtime", "reads_the_file", "parts"),
    [
        (lambda run, image: detect(run, image, tensor=lambda x: x * 0 + 0.5), False, True, ["input"]),
        (stretched, False, True, ["input"]),
        (lambda run, image: detect(run, image, table=lambda rows: rows / 9), False, True, ["output"]),
        (detect, True, True, ["network"]),
        (lambda run, image: detect(run, image, tensor=lambda x: x * 0 + 0.5), False, False, []),
    ],
)
def test_each_part_is_told_from_the_others(folder, monkeypatch, code, faulty_runtime, reads_the_file, parts):
    """It is run in this process, which is far quicker."""
    file = folder / "model.onnx"
    runtimes = [Hidden(file.read_bytes(), faulty_runtime)]

    @contextmanager
    def substituted(_, __, contents):
        runtimes.append(
            (Hidden(contents, faulty_runtime) if contents else None) if reads_the_file else runtimes[0]
        )
        try:
            yield
        finally:
            runtimes.pop()

    monkeypatch.setattr(Function, "substituted", substituted)
    monkeypatch.setattr(Function, "files", lambda _: [file])
    verdict = samesight.check(
        file, folder / "photos", against=lambda pil: list(code(runtimes[-1], pil)), **SETTINGS
    )
    assert (verdict.status, verdict.causes, list(verdict.parts)) == ("different", (), parts)


def test_a_tensor_that_is_never_filled_is_no_range_of_values(folder):
    runtime = Hidden((folder / "model.onnx").read_bytes(), False)
    against = lambda pil: list(detect(runtime, pil, tensor=lambda x: x * 0 - 9))  # noqa: E731
    verdict = samesight.check(folder / "model.onnx", folder / "photos", against=against, **SETTINGS)
    assert (verdict.status, verdict.causes) == ("different", ())
