"""Exact simplifications of an exported graph, which the compilers do not find themselves."""

from operator import getitem

import torch
from torch.fx import Graph, Node

aten = torch.ops.aten

# Operators whose every output value is one of their first argument's values.
_REARRANGING = frozenset(
    {
        *(aten.view, aten.reshape, aten.flatten, aten.squeeze, aten.unsqueeze, aten.expand, aten.repeat),
        *(aten.permute, aten.transpose, aten.select, aten.slice, aten.index, aten.upsample_nearest2d),
        *(aten.to, aten._to_copy, aten.contiguous, aten.clone, aten.alias),
    }
)
_ONES = frozenset({aten.ones, aten.new_ones, aten.ones_like})
_CONJUNCTIONS = frozenset({aten.__and__, aten.bitwise_and, aten.logical_and})
_MASK_POSITION = 3


def drop_open_attention_masks(graph: Graph) -> None:
    """Remove attention masks that hide nothing at any image size.

    A lone image has no padding, but transformers builds the mask all the same when it is traced. Without
    it, attention is one fused kernel.
    """
    ones: set[Node] = set()
    counting: set[Node] = set()
    for node in graph.nodes:
        operator = getattr(node.target, "overloadpacket", None)
        first = node.args[0] if node.args and isinstance(node.args[0], Node) else None
        rest = node.args[1:]
        if _is_written(node) or node.target is aten.view.dtype:
            continue
        if (
            operator in _ONES
            or (operator in _REARRANGING and first in ones)
            or (operator in _CONJUNCTIONS and all(isinstance(arg, Node) and arg in ones for arg in node.args))
            or (node.target is aten.ge.Scalar and first in counting and rest == (0,))
        ):
            ones.add(node)
        elif node.target is aten.arange.default or (
            first in counting and (operator in _REARRANGING or (operator is aten.add and rest == (0,)))
        ):
            # A narrower type would wrap round below zero.
            if node.meta["val"].dtype is torch.int64:
                counting.add(node)
        elif operator is aten.scaled_dot_product_attention and len(node.args) > _MASK_POSITION:
            mask = node.args[_MASK_POSITION]
            if isinstance(mask, Node) and mask in ones and mask.meta["val"].dtype is torch.bool:
                node.update_arg(_MASK_POSITION, None)


def _is_written(node: Node) -> bool:
    """Whether the value, or a view of it, may later be changed in place."""
    for user in node.users:
        schema = getattr(user.target, "_schema", None)
        if schema is not None and schema.is_mutable:
            return True
        is_view = user.target is getitem or (schema and any(result.alias_info for result in schema.returns))
        if is_view and _is_written(user):
            return True
    return False
