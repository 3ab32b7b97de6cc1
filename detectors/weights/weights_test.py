import argparse
import hashlib
import pickle
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from detectors import RCNN, load_model
from detectors.config import zoo
from detectors.fixtures.seeded import SMALL
from samesight import SamesightError

WEIGHTS = dict(RCNN(SMALL).state_dict())
ARRAYS = {name: tensor.numpy() for name, tensor in WEIGHTS.items()}
ZOO_FILE = pickle.dumps({"model": ARRAYS, "__author__": "Detectron2 Model Zoo"}, 2)
STEM = "backbone.bottom_up.stem.conv1.weight"


class Touches:
    """Unpickling it would make a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def pickled(contents, protocol=4):
    return lambda path: path.write_bytes(pickle.dumps(contents, protocol))


def assert_has_the_weights(model):
    torch.testing.assert_close(model.state_dict(), WEIGHTS, rtol=0, atol=0)


@pytest.mark.parametrize(
    "save",
    [
        *(pickled({"model": ARRAYS}, protocol) for protocol in (2, 4, 5)),
        pickled({"model": {name: np.asfortranarray(x.astype(">f8")) for name, x in ARRAYS.items()}}),
        pickled({"model": WEIGHTS}),
        lambda path: torch.save(WEIGHTS, path),
        lambda path: torch.save({"model": WEIGHTS}, path, _use_new_zipfile_serialization=False),
        lambda path: torch.save(
            {
                "model": {f"module.{name}": x for name, x in WEIGHTS.items()} | {"pixel_mean": torch.ones(3)},
                "trainer": {"best": np.float64(0.3), "arguments": argparse.Namespace(lr=1)},
                "iteration": 9,
            },
            path,
        ),
        lambda path: safetensors.torch.save_file(WEIGHTS, path),
    ],
)
def test_every_format_gives_every_tensor(tmp_path, save):
    save(tmp_path / "model final")
    assert_has_the_weights(load_model(SMALL, tmp_path / "model final"))


def test_code_in_a_checkpoint_is_never_run(tmp_path):
    mark = Touches(tmp_path / "ran")
    pickled({"model": ARRAYS, "extra": mark})(tmp_path / "a.pkl")
    with pytest.raises(SamesightError, match=r"a\.pkl: .*never run"):
        load_model(SMALL, tmp_path / "a.pkl")
    torch.save({"model": WEIGHTS, "extra": mark}, tmp_path / "b.pth")
    with pytest.raises(SamesightError, match=r"b\.pth: .*never run"):
        load_model(SMALL, tmp_path / "b.pth")
    assert not mark.path.exists()


@pytest.mark.parametrize(
    ("config", "changes", "message"),
    [
        (SMALL, {STEM: None}, f"Missing: {STEM}"),
        (SMALL, {STEM: torch.ones(8, 3, 3, 3)}, rf"{STEM} is \[8, 3, 3, 3\], not \[8, 3, 7, 7\]"),
        (SMALL, {STEM: torch.full((8, 3, 7, 7), torch.nan)}, f"Not finite: {STEM}"),
        (SMALL, {"roi_heads.box_head.fc3.weight": torch.ones(1)}, "Not in the model.*ROI_BOX_HEAD.NUM_FC"),
        (replace(SMALL, num_classes=80), {}, r"cls_score.*NUM_CLASSES \(the checkpoint has 5\)"),
        (replace(SMALL, keypoint_on=True), {}, r"Check MODEL.KEYPOINT_ON\.$"),
        (
            replace(SMALL, architecture="cascade", class_agnostic_boxes=True),
            {},
            r"Check MODEL.ROI_HEADS.NAME\.$",
        ),
        (replace(SMALL, architecture="retinanet", mask_on=False), {}, r"Check MODEL.META_ARCHITECTURE\.$"),
        (replace(SMALL, depth=101), {}, "Missing: .*res4.6.*more.*RESNETS.DEPTH"),
    ],
)
def test_weights_that_do_not_fit_are_listed_with_the_key_to_check(config, changes, message):
    weights = {name: tensor for name, tensor in (WEIGHTS | changes).items() if tensor is not None}
    with pytest.raises(SamesightError, match=message):
        load_model(config, weights)


def test_a_mask_checkpoint_serves_a_config_without_masks():
    assert load_model(replace(SMALL, mask_on=False), WEIGHTS).roi_heads.mask_head is None


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"\n<!DOCTYPE html>", "web page"),
        (ZOO_FILE[:5000], "whole .pkl"),
        (pickle.dumps({"model": {"conv1_w": np.ones(1)}}), "ImageNet backbone"),
        (pickle.dumps([1]), "no weights by name"),
    ],
    ids=lambda value: repr(value[:12]),
)
def test_what_is_no_checkpoint_is_named(tmp_path, contents, message):
    (tmp_path / "bad.pkl").write_bytes(contents)
    with pytest.raises(SamesightError, match=rf"bad\.pkl: .*{message}"):
        load_model(SMALL, tmp_path / "bad.pkl")


@settings(max_examples=40)
@given(place=st.integers(0, 400), byte=st.integers(0, 255))
def test_a_damaged_pickle_loads_or_gives_one_error(tmp_path_factory, place, byte):
    path = tmp_path_factory.getbasetemp() / "damaged.pkl"
    path.write_bytes(ZOO_FILE[:place] + bytes([byte]) + ZOO_FILE[place + 1 :])
    try:
        assert load_model(SMALL, path).state_dict().keys() == WEIGHTS.keys()
    except SamesightError as error:
        assert "damaged.pkl" in str(error)


@pytest.fixture
def mirror(monkeypatch, tmp_path):
    """A zoo of one small model on loopback. It sends each of `answers` in turn."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            status, body = server.answers.pop(0)
            self.send_response(status)
            self.send_header("Content-Length", str(len(ZOO_FILE)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.answers = [], []
        server.file = f"Toys/small/1/model_final_{hashlib.md5(ZOO_FILE).hexdigest()[:6]}.pkl"
        monkeypatch.setitem(zoo.MODELS, "Toys/small", replace(SMALL, weights=zoo.SCHEME + server.file))
        monkeypatch.setenv("SAMESIGHT_ZOO_URL", f"http://127.0.0.1:{server.server_port}/zoo/")
        monkeypatch.setenv("SAMESIGHT_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_zoo_name_downloads_once_and_again_if_its_copy_is_damaged(mirror, tmp_path):
    mirror.answers = [(200, ZOO_FILE)] * 2
    assert_has_the_weights(load_model("Toys/small.yaml"))
    assert_has_the_weights(load_model(SMALL, "Toys/small"))
    assert mirror.asked == [f"/zoo/{mirror.file}"]
    next(tmp_path.rglob("checkpoint")).write_bytes(ZOO_FILE[:99])
    assert_has_the_weights(load_model("Toys/small"))


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((404, b""), "404.*SAMESIGHT_ZOO_URL"),
        ((200, ZOO_FILE[:999]), "stopped after"),
        ((200, ZOO_FILE[::-1]), "MD5"),
    ],
    ids=["absent", "cut", "other"],
)
def test_a_failed_download_leaves_nothing_behind(mirror, tmp_path, answer, message):
    mirror.answers = [answer, (200, ZOO_FILE)]
    with pytest.raises(SamesightError, match=message):
        load_model("Toys/small")
    assert not list(tmp_path.rglob("checkpoint"))
    assert_has_the_weights(load_model("Toys/small"))
