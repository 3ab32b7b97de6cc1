"""A UFF file's nodes, with their references resolved."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from samesight import SamesightError
from samesight.plugin.system import limits
from trt.importing.files import is_text, read_model_file
from trt.importing.schema import text
from trt.uff.schema import INCREMENT, MetaGraph

MOST_NODES = 100_000


@dataclass(frozen=True)
class Node:
    name: str
    operation: str
    inputs: list[str]
    fields: dict[str, Any]

    def __str__(self) -> str:
        return f"node {self.name!r} ({self.kind})"

    @property
    def kind(self) -> str:
        """The operation with its function, if it has one: "Binary add"."""
        return f"{self.operation} {self.text('func', '')}".strip()

    def field(self, key: str, member: str, default: Any = None) -> Any:
        if key in self.fields and self.fields[key].HasField(member):
            return getattr(self.fields[key], member)
        if default is None:
            raise SamesightError(f"it has no {key}. Convert the model to UFF again.")
        return default

    def text(self, key: str, default: str) -> str:
        return text(self.field(key, "s", default.encode()))

    def integer(self, key: str, default: int | None = None) -> int:
        return int(self.field(key, "i", default))

    def number(self, key: str) -> float:
        return float(self.field(key, "d"))

    def flag(self, key: str) -> bool:
        return bool(self.field(key, "b", False))

    def integers(self, key: str) -> list[int]:
        return list(self.fields[key].i_list.val) if key in self.fields else []

    def order(self, operand: int, rank: int) -> list[int]:
        """Each axis's place in the standard order: batch or outputs, then channels, then space."""
        orders = self.field("inputs_orders", "dim_orders_list").val
        places: list[int] = []
        written = list(orders[operand].orders[0].value.val)
        for place in written:
            if place == INCREMENT and places:
                places += range(places[-1] + 1, places[-1] + 2 + rank - len(written))
            else:
                places.append(place)
        if sorted(places) != list(range(rank)):
            raise SamesightError(f"its data order does not suit {rank} axes. Check the input's shape.")
        return places


def read_nodes(path: Path) -> dict[str, Node]:
    content = read_model_file(path, limits.MAX_MESSAGE_BYTES)
    try:
        file = MetaGraph.FromString(content)
    except DecodeError as error:
        if is_text(content):
            raise SamesightError(
                f"{path} is text, and UFF's text form has no weights. Give the .uff file."
            ) from error
        raise SamesightError(
            f"{path} is truncated, damaged or not a UFF file. Copy or convert it again."
        ) from error
    if not file.graphs or not file.graphs[0].nodes:
        raise SamesightError(
            f"{path} holds no UFF graph. Check that it is whole, and not TensorFlow's own .pb."
        )
    graph = next((graph for graph in file.graphs if graph.id == b"main"), file.graphs[0])
    if len(graph.nodes) > MOST_NODES:
        raise SamesightError(f"{path} is over the limit of {MOST_NODES:,} nodes. Use a smaller model.")
    referenced = {entry.key: entry.value for entry in file.referenced_data}

    def resolved(data: Any) -> Any:
        if data.HasField("ref") and data.ref not in referenced:
            raise SamesightError(f"{path} lacks the data {text(data.ref)!r}. Check that it is whole.")
        return referenced[data.ref] if data.HasField("ref") else data

    nodes = {}
    for node in graph.nodes:
        fields = {text(entry.key): resolved(entry.value) for entry in node.fields}
        nodes[text(node.id)] = Node(text(node.id), text(node.operation), [*map(text, node.inputs)], fields)
    return nodes
