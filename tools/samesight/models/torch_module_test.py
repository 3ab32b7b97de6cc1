import argparse
import sys
from collections import defaultdict, namedtuple
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import samesight
from samesight.base.errors import SamesightError
from samesight.models.flat_outputs import FlatOutputs
from samesight.models.loading import load_model
from testkit.toy_images import write_images

SOURCE = """
import torch

def build():
    return torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Dropout())

instance = build()

def seeded():
    torch.manual_seed(3)
    layer = torch.nn.TransformerEncoderLayer(4, 1, 8)
    layers = torch.nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
    torch.nn.init.trunc_normal_(layers.layers[0].linear1.weight)
    layers.token = torch.nn.Parameter(0.02 * torch.randn(3, 4))
    return layers.half()

def loaded():
    net = build()
    net.load_state_dict(torch.load("own.pt"))
    return net

def assigned():
    net = build()
    net[0].weight.data = torch.ones(2, 2).type_as(net[0].weight)
    return net

def filled():
    net = build()
    torch.nn.init.eye_(net[0].weight)
    return net

def trained():
    net = build()
    net(torch.ones(2)).sum().backward()
    torch.optim.SGD(net.parameters(), 0.1).step()
    return net

def new_head():
    return loaded().append(torch.nn.Linear(2, 2))

def number():
    return 7

def needs(argument): ...

def leaves():
    raise SystemExit(0)
"""
STATE = {"0.weight": torch.eye(2), "0.bias": torch.tensor([5.0, 6.0])}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "my_net.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("my_net", None)


def output(model, weights=None):
    return load_model(model, weights, None, {}).graph.module(torch.ones(2))["output"].tolist()


def test_a_function_is_found_in_the_working_folder_or_by_its_file_and_starts_from_one_seed(tmp_path):
    state = torch.get_rng_state()
    assert output("my_net:build") == output(f"{tmp_path}/my_net.py:build")
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("plain.pt", lambda path: torch.save(STATE, path)),
        ("nested.ckpt", lambda path: torch.save({"state_dict": STATE, "epoch": 3}, path)),
        ("nested.pth", lambda path: torch.save({"model": STATE}, path)),
        ("half.pt", lambda path: torch.save({key: value.half() for key, value in STATE.items()}, path)),
        ("parallel.pt", lambda path: torch.save({f"module.{key}": STATE[key] for key in STATE}, path)),
        ("compiled.pt", lambda path: torch.save({f"_orig_mod.{key}": STATE[key] for key in STATE}, path)),
        ("plain.safetensors", lambda path: safetensors.torch.save_file(STATE, path)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("model", ["my_net:build", "my_net:instance"])
def test_weights_are_loaded_as_people_save_them(model, name, save):
    save(name)
    assert output(model, name) == [6, 7]


class Config(dict):
    """As yacs' and Lightning's are. Loading must not make one."""

    def __setstate__(self, state):
        raise AssertionError


OTHER = {key: value + 1 for key, value in STATE.items()}
AVERAGED = {"n_averaged": torch.tensor(3)} | {f"module.{key}": OTHER[key] for key in OTHER}
ARGUMENTS = argparse.Namespace(lr=0.1, data=Path("imagenet"), device=torch.device("cpu"))


def notes(model, weights=None):
    return " ".join(load_model(model, weights, None, {}).notes)


def training_state():
    optimizer = torch.optim.SGD([weight := torch.nn.Parameter(torch.ones(2))], 0.1, momentum=0.9)
    weight.sum().backward()
    optimizer.step()
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [3])
    return {"optimizer": optimizer.state_dict(), "lr_scheduler": scheduler.state_dict(), "epoch": 3}


@pytest.mark.parametrize(
    "saved",
    [
        {"model": STATE, "args": ARGUMENTS, "scaler": {"scale": 65536.0}},
        {"loss": torch.tensor(0.4, requires_grad=True), "model_state_dict": STATE},
        {"net": STATE, "best": np.float64(0.9), "history": np.arange(3), "seen": defaultdict(list, a=[1])},
        {"state_dict": {f"model.{key}": STATE[key] for key in STATE}, "hyper_parameters": Config(lr=0.1)},
    ],
    ids=["torchvision", "tutorial", "own", "lightning"],
)
def test_a_training_checkpoint_loads(saved):
    torch.save(saved | training_state(), "last.pth")
    assert (output("my_net:build", "last.pth"), notes("my_net:build", "last.pth")) == ([6, 7], "")


def test_a_checkpoint_from_before_the_zip_format_loads():
    torch.save(
        {"model": STATE, "args": argparse.Namespace(lr=1)}, "old.pth", _use_new_zipfile_serialization=False
    )
    assert output("my_net:build", "old.pth") == [6, 7]


@pytest.mark.parametrize(
    ("key", "average", "state"), [("model", "model_ema", AVERAGED), ("state_dict", "state_dict_ema", OTHER)]
)
def test_a_moving_average_is_named_and_can_be_chosen(key, average, state):
    torch.save({average: state, key: STATE, "args": ARGUMENTS}, "last.pth")
    assert output("my_net:build", "last.pth") == [6, 7]
    assert f"{key} was taken, not {average}." in notes("my_net:build", "last.pth")
    assert notes("my_net:build", "last.pth").endswith(f"--weights last.pth:{average}")
    assert output("my_net:build", f"last.pth:{average}") == [9, 10]
    with pytest.raises(SamesightError, match=f"under 'teacher'. Name one of these: {key}, {average}"):
        output("my_net:build", "last.pth:teacher")


def test_tensors_that_are_left_out_are_named():
    torch.save({f"net.{key}": STATE[key] for key in STATE} | {"loss.weight": torch.ones(2)}, "last.ckpt")
    assert "such as loss.weight" in notes("my_net:build", "last.ckpt")


@pytest.mark.parametrize("function", ["build", "instance", "seeded"])
def test_a_model_without_weights_is_said_to_be_random(function):
    assert f"my_net:{function} has random weights, so" in notes(f"my_net:{function}")


def test_weights_from_anywhere_are_not_random():
    torch.save(STATE, "own.pt")
    assert [notes(f"my_net:{name}") for name in ("loaded", "assigned", "filled", "trained")] == [""] * 4
    assert "random weights in 1 of its 2 layers, such as 2.weight" in notes("my_net:new_head")


def test_a_whole_pickled_model_is_refused():
    torch.save({"model": torch.nn.Sequential(torch.nn.Linear(2, 2))}, "whole.pt")
    with pytest.raises(SamesightError, match=r"^whole\.pt holds more than tensors"):
        output("my_net:build", "whole.pt")


@pytest.mark.parametrize("beside", [{}, {"model": STATE}])
def test_loading_weights_never_runs_their_code(tmp_path, beside):
    class Opens:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"0.weight": Opens()} | beside, "weights.pt")
    with pytest.raises(
        SamesightError, match=r"^weights\.pt holds more than tensors.*Save the state_dict alone"
    ):
        output("my_net:build", "weights.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("saved", "complaint"),
    [
        ({"0.weight": torch.eye(2)}, r"does not fit the model.*0\.bias"),
        (STATE | {"0.bias": torch.ones(3)}, "does not fit the model.*size mismatch"),
        (torch.eye(2), "holds a Tensor"),
    ],
)
def test_weights_of_another_model_are_refused(saved, complaint):
    torch.save(saved, "weights.pt")
    with pytest.raises(SamesightError, match=r"weights\.pt " + complaint):
        output("my_net:build", "weights.pt")


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        ("no_net:build", "cannot import no_net:build: No module named 'no_net'"),
        ("my_net:bild", "cannot import my_net:bild.*no attribute 'bild'"),
        ("my_net:number", "must give a torch.nn.Module"),
        ("my_net:needs", "when called with no arguments"),
        ("my_net:leaves", "my_net:leaves ended the program"),
        ("elsewhere/json.py:loads", r"cannot import elsewhere/json\.py"),
    ],
)
def test_a_function_that_gives_no_model_is_named(model, complaint):
    with pytest.raises(SamesightError, match=complaint):
        output(model)


def test_the_callers_own_module_is_left_as_it_was(tmp_path, device):
    module = torch.nn.Sequential(torch.nn.ReLU(inplace=True), torch.nn.BatchNorm2d(3)).double()
    threads = torch.get_num_threads()
    samesight.run(module, write_images(tmp_path), on="torch", device=device, threads=threads + 1)
    assert (module.training, module[1].weight.dtype, module[1].weight.is_cpu) == (True, torch.float64, True)
    assert torch.get_num_threads() == threads


def test_a_module_that_reuses_its_output_does_not_overwrite_earlier_results(tmp_path):
    class Reuses(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("classes", torch.zeros(1, 2, 2, dtype=torch.uint8))

        def forward(self, image):
            return self.classes.add_(1)

    results = samesight.run(Reuses(), write_images(tmp_path), on="torch")
    assert np.diff([np.max(found.classes) for found in results.by_image.values()]).tolist() == [1, 1, 1]


def test_nested_outputs_get_flat_names():
    x, pair = torch.ones(1), namedtuple("Pair", ["left", "right"])
    nested = ([{"boxes": x, "count": 3, "none": None}], pair(x, [x, x]), x)
    assert list(FlatOutputs(lambda _: nested)(x)) == [
        "output0.boxes",
        "output1.left",
        "output1.right.0",
        "output1.right.1",
        "output2",
    ]
