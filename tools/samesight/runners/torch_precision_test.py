import pytest
import torch
from torch import nn

import samesight
from samesight.commands.repair import repair
from samesight.runners.torch_precision import sensitivity
from testkit.toy_images import write_images


class Overflowing(nn.Module):
    """What lies between `widen` and `narrow` is beyond fp16."""

    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 3), nn.ReLU())
        self.widen, self.narrow, self.head = nn.Conv2d(16, 4, 1), nn.Conv2d(4, 16, 1), nn.Linear(16, 10)

    def forward(self, image):
        features = self.narrow((self.widen(self.trunk(image)) * 2**20).relu() / 2**20)
        return 8 * self.head(features.mean((2, 3)))


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMESIGHT_CACHE", str(tmp_path / "cache"))
    torch.manual_seed(0)
    return Overflowing().eval()


@pytest.fixture
def images(tmp_path):
    return write_images(tmp_path, [(24, 24)] * 8)


def test_an_overflow_under_autocast_is_fixed(model, images, tmp_path):
    options = {"on": "torch:fp16", "device": "cpu"}
    assert not samesight.check(model, images, **options).same
    found = repair(model, images, out=tmp_path / "p.json", **options)
    assert [name.rpartition(".")[2] for name in found.plan.kept] == ["widen"]
    assert found.fp32_share == pytest.approx(400 * 64 / (484 * 432 + 400 * (2304 + 128) + 160))
    assert samesight.check(model, images, plan=tmp_path / "p.json", **options).same
    assert not model.widen._forward_hooks
    with pytest.raises(samesight.SamesightError, match="which this model lacks"):
        samesight.run(model.trunk, images, plan=tmp_path / "p.json", **options)
    with pytest.raises(samesight.SamesightError, match="does not run ONNX"):
        repair(model, images, out=tmp_path / "m.onnx", **options)


@pytest.mark.manual
def test_the_compiled_runner_follows_a_plan(model, images, tmp_path):
    repair(model, images, on="torch:fp16", device="cpu", out=tmp_path / "p.json")
    assert samesight.check(model, images, on="compiled:fp16", device="cpu", plan=tmp_path / "p.json").same


@torch.no_grad()
def test_attention_counts_as_its_module_and_bf16_errs_more_than_fp16():
    torch.manual_seed(0)
    block, tokens = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval(), torch.randn(1, 5, 8)
    fine, coarse = (sensitivity(block, precision, [tokens]) for precision in ("fp16", "bf16"))
    assert {layer.name: layer.arithmetic for layer in fine} == {
        "self_attn": 4 * 5 * 64 + 2 * 25 * 8,
        "linear1": 5 * 128,
        "linear2": 5 * 128,
    }
    # Three bits fewer make 64 times the energy.
    assert all(16 < second.error / first.error < 256 for first, second in zip(fine, coarse, strict=True))
