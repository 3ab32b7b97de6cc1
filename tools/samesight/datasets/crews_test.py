import threading
import weakref
from collections import Counter
from pathlib import Path

import pytest

from samesight.datasets import crews
from samesight.datasets.crews import Duo, Solo
from samesight.datasets.workers import ModelWorker
from samesight.inputs.images import find_images
from samesight.models.loading import load_model
from samesight.runners.base import Target
from samesight.sides import pipeline
from samesight.sides.failures import Failure
from samesight.sides.pipeline import Pipeline
from testkit.toy_images import write_many
from testkit.toy_onnx import grid_detector

COUNT, IMAGE_BYTES = 50, 24 * 16 * 4


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    grid_detector(Path("model.onnx"))
    return find_images(write_many(Path("photos"), COUNT))


def side(**settings):
    model = load_model("model.onnx", None, None, {"decoder": "torchvision", **settings})
    return Pipeline(model, Target("onnxruntime", "fp32", "cpu", 1))


def duo(files, **of_the_port):
    first, second = side(), side(**of_the_port)
    crew = Duo(first, second, list(files.values()))
    second.settle(list(files.values()))
    return crew, first


def answers(crew, wanted):
    found = {name: {} for name in wanted}
    for [(name, key, answer, _)] in crew.see(wanted):
        assert key not in found[name]
        found[name][key] = answer if isinstance(answer, Failure) else answer[:2]
    return found


def on_decoding(monkeypatch, act):
    def open_image(path, bit_depth, real=pipeline.open_image):
        image = real(path, bit_depth)
        act(path, image)
        return image

    monkeypatch.setattr(pipeline, "open_image", open_image)


def test_each_image_is_decoded_once_and_each_side_sees_what_it_would_alone(files, monkeypatch):
    files[7].write_text("torn")
    crew, _ = duo(files, channels="bgr", filter="nearest")
    wanted = {"reference": dict(list(files.items())[5:]), "candidate": dict(list(files.items())[:-2])}
    alone = {
        name: answers(Solo(name, ModelWorker(own, list(files.values()))), wanted)[name]
        for name, own in zip(wanted, (side(), side(channels="bgr", filter="nearest")), strict=True)
    }
    decoded = Counter()
    on_decoding(monkeypatch, lambda path, _: decoded.update([path]))
    assert answers(crew, wanted) == alone
    assert decoded == Counter(path for key, path in files.items() if key != 7)


def test_the_next_turn_is_decoded_while_a_model_runs(files, monkeypatch):
    crew, reference = duo(files)
    reached, real = threading.Event(), reference.runner.run
    on_decoding(monkeypatch, lambda path, _: path == list(files.values())[-1] and reached.set())

    def run(inputs):
        assert reached.wait(30)
        return real(inputs)

    monkeypatch.setattr(reference.runner, "run", run)
    found = answers(crew, dict.fromkeys(crew.sides, files))
    assert not any(isinstance(answer, Failure) for answer in found["reference"].values())


def test_only_two_turns_are_in_memory(files, monkeypatch):
    monkeypatch.setattr(crews, "_TURN_BYTES", 4 * IMAGE_BYTES)
    crew, _ = duo(files)
    images, living = [], []

    def count(_, image):
        images.append(weakref.ref(image))
        living.append(sum(each() is not None for each in images))

    on_decoding(monkeypatch, count)
    answers(crew, dict.fromkeys(crew.sides, files))
    assert (len(living), 4 <= max(living) <= 9) == (COUNT, True)


def test_sides_that_read_other_bits_decode_for_themselves(files, monkeypatch):
    crew, _ = duo(files, bit_depth=12)
    decoded = []
    on_decoding(monkeypatch, lambda path, _: decoded.append(path))
    answers(crew, dict.fromkeys(crew.sides, files))
    assert len(decoded) == 2 * COUNT
