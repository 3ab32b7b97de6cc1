"""Each form of model through samesight_test, in a new workspace, where a missing package would show.

It starts Bazel, so it runs outside it: tools/dev pytest --manual tools/bazel/gate
"""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.manual
CHECKOUT = Path(__file__).parents[3]
PHOTOS = 'images = glob(["my photos/*"]), '
RULES = {
    "function": 'model = "net.py:build", weights = "net.pt", deps = [":layers"], config = "net.toml", '
    'data = ["names.txt"], runners = ["torch", "onnxruntime:fp16", "openvino", "torch@gpu"]',
    "folder": 'model = glob(["resnet/*"]), runners = ["torch"], settings = {"labels": "names.txt"}',
    "caffe": 'model = ":prototxt", weights = ":caffemodel", runners = ["openvino"]',
    "tflite": 'model = "float.tflite", against = "uint8.tflite", runners = ["litert", "edgetpu"]',
    "predict": 'model = "grid.onnx", against = "predict:app.py:rows", images = glob(["squares/*"])',
    "cmd": 'model = "grid.onnx", against = ["cmd:$(rootpath :app) {images} {out}", ":app"], '
    'images = glob(["squares/*"])',
    "rcnn": 'model = "rcnn.yaml", weights = "rcnn.pth", runners = ["torch"], min_score = 0.3',
}


def write_models(folder):
    import torch
    import transformers

    from detectors.config.files import save_config
    from detectors.fixtures.seeded import SMALL, seeded_model
    from edgetpu.fixtures.models import colours
    from samesight.testing import toy_models
    from trt.fixtures.small import write_caffe

    shutil.copy(toy_models.__file__, folder / "layers.py")
    (folder / "net.py").write_text("from layers import Queries as build\n")
    torch.manual_seed(1)
    torch.save(toy_models.Queries().state_dict(), folder / "net.pt")
    (folder / "net.toml").write_text('size = 64\nlabels = "names.txt"\n')
    (folder / "names.txt").write_text("cat\ndog\ncup\nhat\n")
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, num_labels=4)
    transformers.ResNetForImageClassification(config).save_pretrained(folder / "resnet")
    transformers.ConvNextImageProcessor(size={"shortest_edge": 64}).save_pretrained(folder / "resnet")
    (folder / "float.tflite").write_bytes(colours("float32"))
    # Its range, from -1 to 1, is all that shows how the original scales its pixels.
    (folder / "uint8.tflite").write_bytes(colours("uint8", (1 / 128, 128)))
    save_config(SMALL, folder / "rcnn.yaml")
    torch.save({"model": seeded_model().state_dict()}, folder / "rcnn.pth")
    return write_caffe(folder)


def write_programs(folder):
    from samesight.testing import grid_app
    from testkit.toy_images import blotches
    from testkit.toy_onnx import grid_detector

    grid_detector(folder / "grid.onnx")
    for suffix in (".py", ".cc"):
        shutil.copy(Path(grid_app.__file__).with_suffix(suffix), folder / f"app{suffix}")
    (folder / "squares").mkdir()
    for seed in range(4):
        blotches(64, 64, seed).save(folder / f"squares/{seed}.ppm")


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    from testkit.toy_images import write_images

    root = tmp_path_factory.mktemp("workspace")
    package = root / "models"
    (package / "my photos").mkdir(parents=True)
    write_images(package / "my photos")[0].rename(package / "my photos/it's [$1].png")
    prototxt, caffemodel = write_models(package)
    write_programs(package)
    lines = [
        'load("@samesight//:defs.bzl", "samesight_test")',
        'py_library(name = "layers", srcs = ["layers.py"])',
        'cc_binary(name = "app", srcs = ["app.cc"], copts = ["-std=c++17"])',
        f'alias(name = "prototxt", actual = "{prototxt.name}")',
        f'alias(name = "caffemodel", actual = "{caffemodel.name}")',
        *(
            f'samesight_test("{name}", {"" if "images" in rule else PHOTOS}{rule})'
            for name, rule in RULES.items()
        ),
    ]
    (package / "BUILD").write_text("\n".join(lines))
    module = (CHECKOUT / "examples/gate/MODULE.bazel").read_text()
    (root / "MODULE.bazel").write_text(module.replace('"../.."', json.dumps(str(CHECKOUT))))
    shutil.copy(CHECKOUT / "examples/gate/.bazelrc", root)
    yield root
    bazel(root, "clean", "--expunge")


def bazel(workspace, *arguments):
    command = [CHECKOUT / "tools/dev", "bazel", *arguments]
    return subprocess.run(command, cwd=workspace, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.mark.parametrize("name", RULES)
def test_a_form_is_recorded_and_then_passes_on_each_runner(workspace, name):
    recorded = bazel(workspace, "run", f"//models:{name}.update")
    assert recorded.returncode == 0, recorded.stdout
    tested = bazel(workspace, "test", f"//models:{name}", "--test_tag_filters=cpu", "--build_tests_only")
    assert tested.returncode == 0, tested.stdout
    reports = list(workspace.glob(f"bazel-testlogs/models/{name}_*/test.outputs/report.html"))
    assert len(reports) == (3 if name == "function" else 1)
