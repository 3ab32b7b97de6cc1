"""ResNet-50 through each format."""

import numpy as np
import onnx
import pytest
from PIL import Image

from trt.caffe.importer import import_caffe
from trt.fixtures import resnet50
from trt.fixtures.caffe_files import caffemodel
from trt.fixtures.imported import operators, run, signature
from trt.uff.importer import import_uff

LOADERS = {
    "caffe": lambda *folders: import_caffe(*resnet50.write_caffe(*folders)),
    "uff": lambda *folders: import_uff(resnet50.write_uff(*folders)),
    "onnx": lambda *folders: onnx.load(resnet50.write_onnx(*folders)),
}


@pytest.mark.parametrize("form", LOADERS)
def test_it_sees_a_platypus(form, resnet_dir, public_data, tmp_path):
    model = LOADERS[form](resnet_dir, tmp_path)
    photo = Image.open(public_data / "data/images/platypus.jpg").resize((224, 224), Image.Resampling.BILINEAR)
    pixels = (np.asarray(photo) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    images = np.stack([pixels if form == "uff" else pixels.transpose(2, 0, 1)] * 2)
    assert run(model, images)["prob"][:, 103].min() >= 0.98
    assert "BatchNormalization" not in operators(model)
    assert operators(model).count("Transpose") == (form == "uff")


def test_the_original_prototxt_has_the_published_structure(public_data, tmp_path):
    weights = {"fc1000": [np.zeros((1000, 2048)), np.zeros(1000)]}

    def unit(name, suffix, outputs, inputs, size):
        weights[name] = [np.zeros((outputs, inputs, size, size), np.float32)]
        weights[f"bn{suffix}"] = [np.ones(outputs), np.ones(outputs), np.ones(1)]
        weights[f"scale{suffix}"] = [np.ones(outputs), np.ones(outputs)]

    unit("conv1", "_conv1", 64, 3, 7)
    weights["conv1"].append(np.zeros(64))
    inputs = 64
    for stage, blocks in enumerate(("abc", "abcd", "abcdef", "abc")):
        width = 64 << stage
        for block in blocks:
            branches = {"2a": (width, inputs, 1), "2b": (width, width, 3), "2c": (4 * width, width, 1)}
            for branch, shape in (branches | ({"1": (4 * width, inputs, 1)} if block == "a" else {})).items():
                suffix = f"{stage + 2}{block}_branch{branch}"
                unit(f"res{suffix}", suffix, *shape)
            inputs = 4 * width
    (tmp_path / "zeros.caffemodel").write_bytes(caffemodel(weights))
    prototxt = public_data / "data/caffe/resnet50/ResNet-50-deploy.prototxt"
    model = import_caffe(prototxt, tmp_path / "zeros.caffemodel")
    assert signature(model) == ({"data": ["batch", 3, 224, 224]}, {"prob": ["batch", 1000]})
    assert operators(model).count("Conv") == 53
