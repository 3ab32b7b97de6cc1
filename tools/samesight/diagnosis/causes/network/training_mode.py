"""`training_mode`: batch norm that takes the image's own statistics, or dropout that drops, in an ONNX file."""

from collections import Counter
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

import onnx

from samesight.base.arrays import Array
from samesight.core.findings import Cause
from samesight.diagnosis.causes.network.attempts import Attempt, Trials
from samesight.diagnosis.causes.network.onnx_editor import OnnxEditor
from samesight.models.types import OnnxGraph
from samesight.onnx_tools.files import constants_of

# The export's own forward pass has moved the running statistics, so undoing the mode cannot take all away.
_MOST_LEFT = 0.5
_ADVICE = {
    "pytorch": "Call model.eval() before torch.onnx.export, leave out training=, and give F.dropout training=self.training.",
    "tf2onnx": "Call the model with training=False, and convert it again.",
}


def training_mode(trials: Trials, port: OnnxEditor) -> list[Cause]:
    nodes = port.model.graph.node
    constants = constants_of(port.model) if any(node.op_type == "Dropout" for node in nodes) else {}
    places = [place for place, node in enumerate(nodes) if _trains(node, constants)]
    if not places:
        return []
    outcome = trials.shown(Attempt(trials.port, partial(_for_inference, port, places)), most_left=_MOST_LEFT)
    if outcome is None:
        return []
    first, counts = port.nodes[places[0]], Counter(nodes[place].op_type for place in places)
    subject = f"{first.name} ({first.kind}) is"
    if places[1:]:
        subject = f"{' and '.join(f'{n} {kind}' for kind, n in counts.items())} nodes, from {first.name} on, are"
    advice = _ADVICE.get(port.model.producer_name, "Export the model in inference mode.")
    details = {"node": first.name, "nodes": [port.nodes[place].name for place in places]}
    return [outcome.cause("training_mode", f"{subject} in training mode. {advice}", details)]


def _trains(node: onnx.NodeProto, constants: Mapping[str, Array]) -> bool:
    if node.op_type == "Dropout":
        return any(name not in constants or constants[name].any() for name in node.input[2:] if name)
    # Before opset 14, more outputs were the way to say it.
    return node.op_type == "BatchNormalization" and (
        any(node.output[1:]) or any(each.name == "training_mode" and each.i for each in node.attribute)
    )


def _for_inference(port: OnnxEditor, places: Collection[int], folder: Path) -> OnnxGraph:
    model = port.copy()
    statistics: dict[str, str] = {}
    for node in (model.graph.node[place] for place in places):
        if node.op_type == "Dropout":
            del node.input[2:]
            continue
        statistics |= zip(node.output[1:], [*node.input[3:5]] * 2, strict=False)
        del node.output[1:]
        for attribute in node.attribute:
            if attribute.name == "training_mode":
                attribute.i = 0
    for node in model.graph.node:
        node.input[:] = [statistics.get(name, name) if name else name for name in node.input]
    return port.saved(model, folder)
