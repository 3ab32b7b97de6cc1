"""A file from NVIDIA's converter, against its recorded results."""

import numpy as np
import pytest
from PIL import Image

from trt.fixtures.imported import run, signature
from trt.uff.importer import import_uff


@pytest.mark.parametrize(("folder", "count", "least"), [("uff/digits", 20, 0.81), ("caffe/mnist", 10, 0)])
def test_keras_cnn(public_data, folder, count, least):
    model = import_uff(public_data / "data/uff/keras_cnn.uff")
    assert signature(model) == ({"input_1": ["batch", 28, 28, 1]}, {"dense_1/Softmax": ["batch", 10]})
    paths = sorted((public_data / "data" / folder).glob("*.pgm"))
    pixels = np.stack([np.asarray(Image.open(path))[..., None] for path in paths])
    scores = run(model, 1 - pixels / 255)["dense_1/Softmax"]
    assert len(scores) == count
    assert scores.argmax(1).tolist() == [int(path.name[0]) for path in paths]
    assert scores.max(1).min() > least
