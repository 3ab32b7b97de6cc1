"""`training_mode`: batch norm that takes the image's own statistics, or dropout that drops, in an ONNX file."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from samesight.base.arrays import Array
from samesight.base.errors import note_gap
from samesight.core.findings import Cause
from samesight.diagnosis.causes.network.attempts import Attempt, Outcome
from samesight.diagnosis.causes.network.inside import Inside
from samesight.diagnosis.causes.network.onnx_editor import OnnxEditor
from samesight.models.types import OnnxGraph
from samesight.onnx_tools.files import constants_of

_NORM = "BatchNormalization"
# The export's own forward pass moves the running statistics. Where the reference's cannot be had, some error stays.
_MOST_LEFT = 0.5
_ADVICE = {
    "pytorch": "Call model.eval(), give torch.onnx.export no training=, and give F.dropout training=self.training.",
    "tf2onnx": "Call the model with training=False, and convert it again.",
}


def training_mode(inside: Inside, port: OnnxEditor) -> list[Cause]:
    trials, places = inside.trials, _in_training(port)
    if not places:
        return []
    has_norms = any(port.nodes[place].kind == _NORM for place in places)
    reference = inside.exported_reference if has_norms else None
    norms: Mapping[str, Sequence[Array]] = (
        _norms_of(reference, port) if isinstance(reference, OnnxEditor) else {}
    )
    undone = Attempt(trials.port, partial(_for_inference, port, places, norms))
    outcome = trials.shown(undone, most_left=_MOST_LEFT)
    return [_cause(outcome, port, places)] if outcome else []


def hidden_dropout(inside: Inside, port: OnnxEditor) -> list[Cause]:
    """ONNX Runtime's optimiser takes out any Dropout, so the file agrees there and nowhere else."""
    trials, places = inside.trials, _in_training(port)
    if not places or any(port.nodes[place].kind == _NORM for place in places):
        return []
    if isinstance(inside.reference, OnnxEditor) and _in_training(inside.reference):
        return []
    dropping = Attempt(trials.port, partial(_with_masks_in_use, port, places))
    if dropping.results(trials.worst) is None:
        note_gap(f"{port.nodes[places[0]].name} (Dropout) is in training mode, and cannot be run as written.")
        return []
    outcome = trials.shown(Attempt(trials.port, partial(_for_inference, port, places, {})), before=dropping)
    if outcome is None or trials.is_sound(dropping, trials.keys):
        return []
    runner = trials.port.pipeline.target.runner
    hidden = f"{runner} optimises that away, but the file as it is written gives random results. "
    return [_cause(outcome._replace(before=trials.weighed(dropping, trials.keys)), port, places, hidden)]


def _cause(outcome: Outcome, port: OnnxEditor, places: Sequence[int], remark: str = "") -> Cause:
    nodes = [port.nodes[place] for place in places]
    subject = f"{nodes[0].name} ({nodes[0].kind}) is"
    if nodes[1:]:
        counts = Counter(node.kind for node in nodes).items()
        subject = f"{' and '.join(f'{n} {kind}' for kind, n in counts)} nodes, from {nodes[0].name} on, are"
    advice = _ADVICE.get(port.model.producer_name, "Export the model in inference mode.")
    details = {"node": nodes[0].name, "nodes": [node.name for node in nodes]}
    return outcome.cause("training_mode", f"{subject} in training mode. {remark}{advice}", details)


def _in_training(editor: OnnxEditor) -> list[int]:
    nodes = editor.model.graph.node
    constants = constants_of(editor.model) if any(node.op_type == "Dropout" for node in nodes) else {}
    return [place for place, node in enumerate(nodes) if _trains(node, constants)]


def _trains(node: onnx.NodeProto, constants: Mapping[str, Array]) -> bool:
    if node.op_type == "Dropout":
        return any(name not in constants or constants[name].any() for name in node.input[2:] if name)
    # Before opset 14, more outputs were the way to say it.
    return node.op_type == _NORM and (
        any(node.output[1:]) or any(each.name == "training_mode" and each.i for each in node.attribute)
    )


def _norms_of(reference: OnnxEditor, port: OnnxEditor) -> dict[str, Sequence[Array]]:
    """By the output of each of the port's norms, the reference's scale, bias, mean and variance for it.

    A norm is known by its scale and bias or, where the reference has folded it, by the filters before it.
    """
    own, exact = _operands(port), _operands(reference)
    makers = {node.output[0]: (node, values) for node, values in own}
    found: dict[str, Sequence[Array]] = {}
    for norm, values in ((node, values) for node, values in own if node.op_type == _NORM and values):
        layer, weights = makers.get(norm.input[0], (norm, []))
        epsilon = next((each.f for each in norm.attribute if each.name == "epsilon"), 1e-5)
        for other, theirs in exact:
            if other.op_type == _NORM and theirs and all(map(np.array_equal, values[:2], theirs[:2])):
                found[norm.output[0]] = theirs
                break
            if other.op_type == layer.op_type == "Conv" and len(theirs) == 2 and weights:
                gains = _gains(weights[0], theirs[0])
                if gains is not None:
                    mean = weights[1] if weights[1:] else np.zeros_like(gains)
                    found[norm.output[0]] = [gains, theirs[1], mean, np.full_like(gains, 1 - epsilon)]
    return found


def _operands(editor: OnnxEditor) -> list[tuple[onnx.NodeProto, list[Array]]]:
    """Each node with its inputs after the first, if those are all constant."""
    constants = dict(editor.constants())
    for node in editor.model.graph.node:
        if node.op_type == "Identity" and node.input[0] in constants:
            constants[node.output[0]] = constants[node.input[0]]
    return [
        (node, [constants[name] for name in node.input[1:]] if constants.keys() >= {*node.input[1:]} else [])
        for node in editor.model.graph.node
    ]


def _gains(own: Array, folded: Array) -> Array | None:
    """What each filter was multiplied by, if that is all that was done."""
    if own.shape != folded.shape:
        return None
    own, folded = (each.reshape(len(each), -1) for each in (own, folded))
    gains: Array = (own * folded).sum(1) / ((own * own).sum(1) + 1e-30)
    return gains if np.linalg.norm(own * gains[:, None] - folded) < 1e-3 * np.linalg.norm(folded) else None


def _for_inference(
    port: OnnxEditor, places: Collection[int], norms: Mapping[str, Sequence[Array]], folder: Path
) -> OnnxGraph:
    model = port.copy()
    model.ir_version = max(model.ir_version, 4)
    statistics: dict[str, str] = {}
    for node in (model.graph.node[place] for place in places):
        if node.op_type == "Dropout":
            del node.input[2:]
            continue
        statistics |= zip(node.output[1:], [*node.input[3:5]] * 2, strict=False)
        del node.output[1:]
        for index, values in enumerate(norms.get(node.output[0], ()), 1):
            node.input[index] = f"{node.output[0]}/{index}"
            model.graph.initializer.append(onnx.numpy_helper.from_array(values, node.input[index]))
        for attribute in node.attribute:
            if attribute.name == "training_mode":
                attribute.i = 0
    for node in model.graph.node:
        node.input[:] = [statistics.get(name, name) if name else name for name in node.input]
    return port.saved(model, folder)


def _with_masks_in_use(port: OnnxEditor, places: Collection[int], folder: Path) -> OnnxGraph:
    model = port.copy()
    for place in sorted(places, reverse=True):
        node = model.graph.node[place]
        output, mask = node.output[0], "".join(node.output[1:]) or f"{node.output[0]}/mask"
        node.output[:] = [f"{output}/dropped", mask]
        if not any(each.name == "seed" for each in node.attribute):
            node.attribute.append(onnx.helper.make_attribute("seed", place))
        model.graph.node.insert(
            place + 1, onnx.helper.make_node("Where", [mask, *[node.output[0]] * 2], [output])
        )
    return port.saved(model, folder)
