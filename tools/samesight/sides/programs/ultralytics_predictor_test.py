"""Against a stand-in, since Ultralytics is no dependency."""

import json
import os
import socket
from pathlib import Path

import pytest

import samesight
from samesight import SamesightError
from samesight.sides.programs import ultralytics_predictor
from samesight.testing.toy_programs import enter_project, oddly_named

# A "model" is JSON that says what it does. A checkpoint's scores move unless it is padded to the full size.
STAND_IN = """
import glob, json, os, socket
from pathlib import Path
from types import SimpleNamespace

import app
import numpy as np

SWITCHES = {key: value for key, value in os.environ.items() if key.startswith("YOLO_")}


class YOLO:
    def __init__(self, file):
        self.does, self.predictor = json.loads(Path(file).read_text()), SimpleNamespace(device="cpu")
        self.is_checkpoint = file.endswith(".pt")
        if "fetch" in self.does:
            socket.create_connection(("127.0.0.1", self.does["fetch"]))

    def predict(self, source, **arguments):
        Path("seen.json").write_text(json.dumps([SWITCHES, arguments]))
        [path] = glob.glob(source.replace("'", ""))
        rows = np.array([[*x["bbox"], x["score"], x["category_id"]] for x in app.rows(path)])
        rows[:, 2:4] += rows[:, :2]
        rows[:, :4] += self.does.get("shift", 0)
        if self.is_checkpoint and arguments["rect"]:
            rows[:, 4] *= 1 - 0.3 * np.abs(np.sin(1000 * rows[:, 4]))
        boxes, names = SimpleNamespace(data=rows), {0: "cat", 1: "dog", 2: "cup"}
        return [SimpleNamespace(orig_shape=(64, 64), boxes=boxes, probs=None, masks=None, keypoints=None, names=names)]
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    enter_project(tmp_path, monkeypatch)
    Path("ultralytics.py").write_text(STAND_IN)
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("best.pt", "best.engine"):
        Path(name).write_text("{}")


def test_it_is_told_to_report_install_and_save_nothing_and_gets_the_settings(monkeypatch):
    monkeypatch.setenv("YOLO_AUTOINSTALL", "true")
    results = samesight.run(
        "ultralytics:best.pt", oddly_named(), size="96x64", nms_iou=0.6, resize="letterbox"
    )
    switches, arguments = json.loads(Path("seen.json").read_text())
    assert (switches["YOLO_OFFLINE"], switches["YOLO_AUTOINSTALL"]) == ("true", "false")
    assert (os.environ["YOLO_AUTOINSTALL"], Path(switches["YOLO_CONFIG_DIR"]).exists()) == ("true", False)
    assert arguments == {
        "imgsz": [64, 96],
        "iou": 0.6,
        "rect": False,
        "conf": 0.05,
        "verbose": False,
        "save": False,
    }
    assert (results.labels[1], results.failures, results.files) == ("dog", {}, {Path("best.pt").absolute()})
    assert samesight.compare(samesight.run("model.onnx", "odd"), results).same


def test_it_cannot_download():
    with socket.create_server(("127.0.0.1", 0)) as server:
        Path("best.pt").write_text(json.dumps({"fetch": server.getsockname()[1]}))
        with pytest.raises(SamesightError, match="use no network"):
            samesight.run("ultralytics:best.pt", "photos")
    with pytest.raises(SamesightError, match="nothing is downloaded"):
        samesight.run("ultralytics:yolov8n.pt", "photos")


@pytest.mark.parametrize(
    ("model", "against", "flags", "fix"),
    [
        ("ultralytics:best.pt", "ultralytics:best.engine", ("--resize=letterbox",), {"resize": "letterbox"}),
        (
            "model.onnx",
            "ultralytics:best.pt",
            ("--against-set", "resize=letterbox"),
            {"against_set": {"resize": "letterbox"}},
        ),
    ],
)
def test_padding_to_the_stride_is_named_with_its_fix(model, against, flags, fix):
    verdict = samesight.check(model, "photos", against=against)
    assert (verdict.exit_status, [(cause.id, cause.flags) for cause in verdict.causes]) == (
        1,
        [("pad_to_stride", flags)],
    )
    assert samesight.check(model, "photos", against=against, **fix).same


def test_it_is_not_named_for_another_fault():
    Path("best.engine").write_text('{"shift": 3}')
    verdict = samesight.check("ultralytics:best.pt", "photos", against="ultralytics:best.engine")
    assert verdict.exit_status == 1
    assert "pad_to_stride" not in [cause.id for cause in verdict.causes]


def test_a_bare_checkpoint_and_a_missing_install_say_what_to_do(monkeypatch):
    with pytest.raises(SamesightError, match=r"name it as ultralytics:best\.pt"):
        samesight.run("best.pt", "photos")
    monkeypatch.setattr(ultralytics_predictor, "find_spec", lambda _: None)
    with pytest.raises(SamesightError, match=r"AGPL.*pip install ultralytics"):
        samesight.run("ultralytics:best.pt", "photos")
