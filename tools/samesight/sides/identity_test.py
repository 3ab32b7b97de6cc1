import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import samesight
from samesight.models.loading import load_model
from samesight.runners.base import Target
from samesight.sides.identity import identity_of
from samesight.sides.pipeline import Pipeline
from testkit.toy_images import write_many

NET = """
import sys
import torch
from safetensors.torch import load_file

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.act = torch.nn.Conv2d(3, 5, 1), torch.nn.LeakyReLU(float(sys.slope))
        self.conv.load_state_dict(load_file("weights.safetensors"))
        gain = sys.gain
        self.scaled = lambda x: gain * x

    def forward(self, image):
        return self.scaled(self.act(self.conv(image)).mean((2, 3)))
"""


def save_weights(seed):
    torch.manual_seed(seed)
    save_file(torch.nn.Conv2d(3, 5, 1).state_dict(), "weights.safetensors")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    (tmp_path / "checkout").mkdir()
    monkeypatch.chdir(tmp_path / "checkout")
    # They stand for whatever a builder may ask: a database, the date, a native library.
    monkeypatch.setattr("sys.slope", 0.1, raising=False)
    monkeypatch.setattr("sys.gain", 9, raising=False)
    Path("net.py").write_text(NET)
    save_weights(0)


def identity(model="net.py:Net", batch=1):
    target = Target("torch", "fp32", "cpu", 1, batch=batch)
    return identity_of(Pipeline(load_model(model, None, None, {"size": 16}), target))


def test_another_checkout_has_the_same_identity(monkeypatch):
    own = identity()
    monkeypatch.chdir(shutil.copytree(".", "../copy"))
    assert own is not None
    assert identity() == own


@pytest.mark.parametrize(
    "change",
    [
        lambda _: save_weights(1),
        lambda monkeypatch: monkeypatch.setattr("sys.slope", 0.2),
        lambda monkeypatch: monkeypatch.setattr("sys.gain", 8),
        lambda _: Path("net.py").write_text(NET.replace("mean", "amax")),
    ],
    ids=["weights that native code read", "a library layer's attribute", "a closure", "the code"],
)
def test_it_is_of_the_model_as_it_was_built(monkeypatch, change):
    before = identity()
    change(monkeypatch)
    assert identity() not in (before, None)


def test_a_model_that_cannot_be_taken_apart_or_runs_in_batches_has_none():
    assert identity(batch=2) is None
    Path("net.py").write_text(NET.replace("gain = sys.gain", "gain, self.log = 1, sys.__stderr__"))
    assert identity() is None


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_module_in_a_file_is_kept_and_one_in_memory_is_not():
    photos = write_many(Path("photos"), 6)
    module = load_model("net.py:Net", None, None, {}).graph.module.module
    torch.jit.trace(module, torch.zeros(1, 3, 16, 16)).save("net.pt")
    for model, is_kept in (("net.py:Net", True), ("torchscript:net.pt", True), (module, False)):
        verdicts = [samesight.check(model, photos, on="torch", size=16) for _ in range(2)]
        assert ["were kept" in str(verdict) for verdict in verdicts] == [False, is_kept]
        assert verdicts[0].status == verdicts[1].status
