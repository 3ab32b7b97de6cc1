"""Which layer feeds which. A blob's name means its latest value, as layers that work in place rewrite it."""

from collections.abc import Sequence
from dataclasses import dataclass

from samesight import SamesightError
from samesight.plugin import located
from trt.caffe.network import Layer, Network
from trt.importing.names import unknown_name

# A top, and the layer that writes it. An input has no layer.
Source = tuple[str, Layer | None]


@dataclass(frozen=True)
class Wiring:
    """Only what the outputs need. `steps` has each layer with its bottoms, in the order of the file."""

    inputs: set[str]
    steps: dict[Layer, list[Source]]
    outputs: dict[str, Source]


def wire(network: Network, requested: Sequence[str] | None) -> Wiring:
    latest: dict[str, Layer | None] = dict.fromkeys(network.inputs)
    steps: dict[Layer, list[Source]] = {}
    for layer in network.layers:
        if requested or not layer.measures_training:
            steps[layer] = [(bottom, latest.get(bottom)) for bottom in layer.bottoms]
            latest.update(dict.fromkeys(layer.tops, layer))
    if requested:
        outputs = {name: _named_source(name, latest, network) for name in requested}
    else:
        outputs = _unconsumed(steps, latest, network)

    needed = set(outputs.values())
    kept = []
    for layer in reversed(steps):
        if any((top, layer) in needed for top in layer.tops):
            kept.append(layer)
            needed.update(steps[layer])
    for layer in kept:
        for name, writer in steps[layer]:
            if writer is None and name not in network.inputs:
                with located(str(layer)):
                    raise unknown_name("earlier blob", name, (known for known in latest if known != name))
    inputs = {name for name, writer in needed if writer is None}
    return Wiring(inputs, {layer: steps[layer] for layer in reversed(kept)}, outputs)


def _named_source(name: str, latest: dict[str, Layer | None], network: Network) -> Source:
    if name in latest:
        return name, latest[name]
    layers = {layer.name: layer for layer in network.layers if layer.tops}
    if name not in layers:
        raise unknown_name("blob or layer", name, [*latest, *layers])
    return layers[name].tops[0], layers[name]


def _unconsumed(
    steps: dict[Layer, list[Source]], latest: dict[str, Layer | None], network: Network
) -> dict[str, Source]:
    consumed = {source for sources in steps.values() for source in sources}
    outputs: dict[str, Source] = {}
    for name, layer in latest.items():
        if layer and (name, layer) not in consumed:
            # ONNX cannot have an input and an output of one name.
            outputs[layer.name if name in network.inputs else name] = name, layer
    if not outputs:
        raise SamesightError(
            "no layer gives an output in the TEST phase. Use the deploy .prototxt, or name outputs."
        )
    return outputs
