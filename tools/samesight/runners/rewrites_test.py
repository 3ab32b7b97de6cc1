import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from samesight.runners.exporting import export


class Attention(torch.nn.Module):
    """Over the columns of an image, with a mask that a function makes from their number."""

    def __init__(self, mask_of):
        super().__init__()
        self.mask_of = mask_of

    def forward(self, image):
        tokens = image.transpose(2, 3)
        return F.scaled_dot_product_attention(tokens, tokens, tokens, self.mask_of(image.shape[3]))


def ones(count):
    return torch.ones(count, count, dtype=torch.bool)


def hidden_in_place(count):
    mask = ones(count)
    mask[:, 0] = False
    return mask


def hidden_after_a_view_was_taken(count):
    mask = ones(count)
    view = mask.unsqueeze(0)
    mask.tril_()
    return view


def hidden_through_a_piece(count):
    mask = ones(count)
    mask.split([1, count - 1], 1)[0].fill_(False)
    return mask


def hidden_through_out(count):
    mask = ones(count)
    torch.logical_and(ones(count).tril(), ones(count), out=mask)
    return mask


OPEN = {
    "ones": ones,
    "rearranged": lambda count: torch.ones(count).to(torch.bool)[None].expand(count, count).contiguous(),
    "as transformers writes it": lambda count: ones(count) & ((torch.arange(count) + 0)[None] >= 0),
}
CLOSED = {
    "causal": lambda count: ones(count).tril(),
    "half open": lambda count: ones(count) & (torch.arange(count) >= 1),
    "counting from below": lambda count: (torch.arange(-2, count - 2) >= 0)[None],
    "shifted": lambda count: (torch.arange(count) + -2 >= 0)[None],
    "wrapped round": lambda count: (torch.arange(count).to(torch.int8) >= 0)[None],
    "counted in bytes": lambda count: (torch.arange(count, dtype=torch.int8) >= 0)[None],
    "added": lambda count: torch.ones(count, count),
    **{
        make.__name__: make
        for make in (
            hidden_in_place,
            hidden_after_a_view_was_taken,
            hidden_through_a_piece,
            hidden_through_out,
        )
    },
}


@pytest.mark.parametrize("name", OPEN | CLOSED)
def test_a_mask_is_dropped_only_if_it_hides_nothing(name):
    module = Attention((OPEN | CLOSED)[name])
    program = export(module, torch.zeros(1, 3, 8, 10), free_axes=(2, 3))
    target = torch.ops.aten.scaled_dot_product_attention.default
    [attention] = program.graph.find_nodes(op="call_function", target=target)
    assert (attention.args[3] is None) == (name in OPEN)
    rewritten = program.module()

    @settings(max_examples=8)
    @given(st.integers(4, 20), st.integers(4, 200))
    def agrees(height, width):
        image = torch.randn(1, 3, height, width, generator=torch.Generator().manual_seed(0))
        torch.testing.assert_close(rewritten(image), module(image))

    agrees()
