"""From a model and its port to the `Pair` that looks inside both."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError, require
from samesight.core.trail import Pair
from samesight.diagnosis.layers.networks import NetworkPair
from samesight.models.types import Model, TorchGraph
from samesight.runners.base import Runner, Target
from samesight.runners.onnx_based import OnnxBased
from samesight.runners.onnx_files import AS_ONNX, OnnxFiles

if TYPE_CHECKING:
    from samesight.diagnosis.layers.onnx_matching import Staging


class Sides(NamedTuple):
    """A graph of a backend's own kind may have a method `layer_pair`, which takes this and gives a `Pair` or None."""

    reference: Model
    port: Model
    runner: Runner
    """The port's, prepared."""
    inputs: tuple[Sequence[Array], Sequence[Array]]
    scratch: Path

    def exact(self, runner: str) -> Target:
        return Target(runner, "fp32", "cpu", self.runner.target.threads)


def pair_of(sides: Sides) -> Pair:
    graph, target = sides.reference.graph, sides.runner.target
    own: Pair | None = graph.layer_pair(sides) if hasattr(graph, "layer_pair") else None
    if own:
        return own
    if not sides.runner.has_inner_tensors:
        raise SamesightError(f"the {target.runner} runner does not show its inner tensors.")
    if target.precision == "int8" != sides.port.graph.precision:
        raise SamesightError(
            "int8's ranges are in no file. Write one with `samesight convert`, and name it with --against."
        )
    if isinstance(graph, TorchGraph) and graph is sides.port.graph and not graph.needs_torchscript:
        return _torch_pair(sides, graph)
    return _onnx_pair(sides)


def _torch_pair(sides: Sides, graph: TorchGraph) -> Pair:
    from samesight.diagnosis.layers.torch_network import TorchNetwork, matches_of, traced

    module = traced(graph.module, sides.inputs[0][0])
    [image] = module.graph.find_nodes(op="placeholder")
    networks = TorchNetwork(module, sides.exact("torch")), TorchNetwork(module, sides.runner.target)
    inputs = {image: sides.inputs[0][0]}, {image: sides.inputs[1][0]}
    return NetworkPair(networks, inputs, matches_of(module), sides.scratch)


def _onnx_pair(sides: Sides) -> Pair:
    (first, staging), (second, _) = (_as_onnx(sides, index) for index in (0, 1))
    require("onnx_ir", "onnxruntime")
    from samesight.diagnosis.layers.onnx_matching import matches_of
    from samesight.diagnosis.layers.onnx_network import OnnxNetwork

    exact = sides.exact("onnxruntime")
    target = sides.runner.target
    if not isinstance(sides.runner, OnnxBased):
        # An export shows the same arithmetic as a model that runs exactly, in its own framework.
        if (target.runner, target.precision) != (sides.port.graph.own_runner, "fp32"):
            raise SamesightError(f"{target} cannot run subgraphs of {sides.port.name}. Try --on onnxruntime.")
        target = exact
    kept = sides.runner.plan.kept if sides.runner.plan else ()
    networks = OnnxNetwork(first, exact, sides.scratch), OnnxNetwork(second, target, sides.scratch, kept)
    # The harness puts a mask of valid pixels last.
    names = [sorted(network.inputs, key=lambda name: name == "pixel_mask") for network in networks]
    inputs: list[dict[Any, Array]] = [
        dict(zip(own, arrays, strict=True)) for own, arrays in zip(names, sides.inputs, strict=True)
    ]
    if isinstance(sides.reference.graph, TorchGraph):
        from samesight.diagnosis.layers.eager_shapes import other_shape

        module, image = sides.reference.graph.module, sides.inputs[0][0]
        if found := other_shape(module, image, networks[1], inputs[1], target.threads):
            return found
    matches = matches_of(networks, (inputs[0], inputs[1]), staging, target.threads)
    if not matches:
        raise SamesightError("no tensor of the two graphs corresponds.")
    return NetworkPair(networks, (inputs[0], inputs[1]), matches, sides.scratch)


def _as_onnx(sides: Sides, index: int) -> tuple[Path, "Staging | None"]:
    model = (sides.reference, sides.port)[index]
    if not isinstance(model.graph, AS_ONNX):
        raise SamesightError(
            f"the layers inside {model.name} cannot be seen. Name the model that it was built from."
        )
    files = OnnxFiles(model.graph, model.settings.free_axes)
    return files.path_for(sides.inputs[index]), getattr(files.graph, "stages_of", None)
