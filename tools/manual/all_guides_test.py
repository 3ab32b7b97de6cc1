"""Every guide as it is printed, on trained models and photographs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from detectors.benchmarks.trained import trained
from manual.fixtures import projects
from manual.pages import GUIDES, ROOT, follow
from testkit.peers import LITERT_TORCH, ULTRALYTICS, with_packages

pytestmark = [pytest.mark.manual, pytest.mark.usefixtures("own_folder")]
# The checkpoint gets an input of 320, which takes a quarter of the time.
_EXPORT = """
import runpy, sys, torch, ultralytics
sys.argv[1:] = sys.argv[1] + "/yolov8n/yolov8n_int8.onnx", "best.pt"
runpy.run_path(sys.argv[1].rsplit("/", 2)[0] + "/make_checkpoint.py")
checkpoint = torch.load("best.pt", weights_only=False)
checkpoint["train_args"]["imgsz"] = 320
torch.save(checkpoint, "best.pt")
ultralytics.YOLO("best.pt").export(format="onnx", simplify=False)
"""


def copy_photos(public_data, folder, which):
    Path(folder).mkdir()
    for path in sorted((public_data / "zoo/photos").iterdir())[which]:
        shutil.copyfile(path, Path(folder, path.name))


@pytest.fixture(scope="module")
def ultralytics(tmp_path_factory):
    """What a child's environment needs to use it. It is under the AGPL, so it is installed apart."""
    return {
        "PYTHONPATH": with_packages(*ULTRALYTICS)["PYTHONPATH"],
        "YOLO_AUTOINSTALL": "false",
        "YOLO_CONFIG_DIR": str(tmp_path_factory.mktemp("settings")),
        "YOLO_OFFLINE": "true",
    }


@pytest.fixture(scope="module")
def yolo(tmp_path_factory, public_data, ultralytics):
    folder = tmp_path_factory.mktemp("yolo")
    command = [sys.executable, "-c", _EXPORT, public_data / "zoo"]
    subprocess.run(command, cwd=folder, env=os.environ | ultralytics, check=True)
    projects.with_app(folder)
    return folder


@pytest.mark.parametrize(
    ("page", "count"),
    [
        (ROOT / "README.md", 2),
        (GUIDES / "yolo-export.md", 4),
        (GUIDES / "your-app.md", 1),
        (GUIDES / "ci.md", 3),
        (GUIDES / "extend.md", 3),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_around_a_yolo(page, count, yolo, ultralytics, public_data, tmp_path):
    shutil.copytree(yolo, tmp_path, dirs_exist_ok=True)
    copy_photos(public_data, "photos", slice(30))
    projects.with_results_of_a_phone()
    assert follow(page, tmp_path, ultralytics) == count


def test_int8(yolo, public_data, tmp_path):
    shutil.copytree(yolo, tmp_path, dirs_exist_ok=True)
    copy_photos(public_data, "photos", slice(None))
    projects.with_a_plain_int8(tmp_path)
    assert follow(GUIDES / "int8.md", tmp_path) == 2


def test_detectron2(public_data, detr_dir, tmp_path):
    model = trained(public_data, detr_dir, tmp_path)
    projects.with_a_checkpoint(model.weights, tmp_path)
    config = yaml.safe_load(model.config.read_text())
    config["INPUT"]["MIN_SIZE_TEST"], config["MODEL"]["RPN"]["POST_NMS_TOPK_TEST"] = 256, 50
    Path("config.yaml").write_text(yaml.safe_dump(config))
    Path("photos").mkdir()
    for path in list(model.images.values())[:8]:
        shutil.copyfile(path, Path("photos", path.name))
    shutil.copyfile(min(Path("photos").iterdir()), "photo.jpg")
    assert follow(GUIDES / "detectron2.md", tmp_path) == 3


def test_coral(public_data, tmp_path):
    copy_photos(public_data, "photos", slice(30))
    copy_photos(public_data, "calibration", slice(30, None))
    shutil.copyfile(min(Path("photos").iterdir()), "photo.jpg")
    projects.with_a_classifier(tmp_path)
    converter = {"PYTHONPATH": with_packages(*LITERT_TORCH)["PYTHONPATH"]}
    assert follow(GUIDES / "coral.md", tmp_path, converter) == 5
