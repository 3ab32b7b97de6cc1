import pytest
import torch

from samesight.runners.torch_support import on_device, without_tf32

CUDNN, MATMUL = torch.backends.cudnn, torch.backends.cuda.matmul


@pytest.fixture(params=["allow_tf32", "fp32_precision"])
def style(request):
    """The caller has asked for TF32 products, by the old switch or the new one."""
    setattr(MATMUL, request.param, True if request.param == "allow_tf32" else "tf32")
    yield request.param
    MATMUL.allow_tf32 = False


def test_tf32_is_off_within_and_as_the_caller_left_it_after(style):
    with without_tf32():
        assert "tf32" not in (CUDNN.conv.fp32_precision, MATMUL.fp32_precision)
        # Inductor reads these, which raise if the two styles disagree.
        assert (CUDNN.allow_tf32, MATMUL.allow_tf32) == (False, False)
    assert (CUDNN.conv.fp32_precision, MATMUL.fp32_precision, CUDNN.allow_tf32) == ("tf32", "tf32", True)
    assert getattr(MATMUL, style) in (True, "tf32")


def test_tf32_is_off_though_the_caller_asked_for_it_everywhere():
    with torch.backends.flags(fp32_precision="tf32"), without_tf32():
        assert {switch.fp32_precision for switch in (CUDNN.conv, CUDNN.rnn, MATMUL)} == {"ieee"}
        assert (CUDNN.allow_tf32, MATMUL.allow_tf32) == (False, False)


def test_an_exported_module_makes_its_tensors_on_the_device_that_it_is_moved_to():
    class WithGrid(torch.nn.Module):
        def forward(self, x):
            return x + torch.arange(3, device=x.device) + torch.tensor([1.0, 2, 3], device=x.device)

    module = torch.export.export(WithGrid(), (torch.zeros(3),)).module()
    assert on_device(module, "meta")(torch.zeros(3, device="meta")).is_meta
    assert module(torch.zeros(3)).tolist() == [1, 3, 5]
