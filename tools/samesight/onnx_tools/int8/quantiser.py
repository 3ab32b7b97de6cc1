"""One calibration of a model, from which any mix of int8 and float layers is written."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import accumulate
from typing import TypeVar

import numpy as np
import onnx

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError
from samesight.core.plan import Int8Kernels
from samesight.onnx_tools.int8.calibration import Calibration, tensors_of
from samesight.onnx_tools.int8.grids import Grid, grids_of, mean_errors, watched
from samesight.onnx_tools.int8.network import Network, Run, simplified
from samesight.onnx_tools.int8.rounding import Rounded, Rounding, needs_factors, rounded
from samesight.onnx_tools.int8.writing import Writing

_Image = TypeVar("_Image")
_IMAGES_FOR_MEANS = 16
# Of all the weights. A layer with few has few to make up for each one's error, and costs little room.
_MOST_IN_FLOAT = 0.02


class Quantiser:
    def __init__(
        self,
        model: onnx.ModelProto,
        images: Sequence[_Image],
        feed: Callable[[_Image], Mapping[str, Array]],
        kernels: Int8Kernels,
        weight_bits: int = 8,
        threads: int = 0,
        run: Run | None = None,
    ) -> None:
        """feed: gives the model's inputs for an image. run: gives its tensors, if it is only an outline."""
        self._network, self._kernels = Network(model if run else simplified(model), run), kernels
        self._weight_bits, self._threads = weight_bits, threads
        if not self._network.layers:
            raise SamesightError(
                "it has no convolution or matrix product with float32 weights to quantise. Use fp32."
            )
        self._axes = watched(self._network, kernels.rounds_outputs)
        self._calibration = Calibration(self._network, self._axes, map(feed, images), threads)
        self._some = list(map(feed, images[:: math.ceil(len(images) / _IMAGES_FOR_MEANS)]))
        self._roundings = {True: self._rounded(equalised=True)}
        self._of_float_layers: dict[str, tuple[Grid, Rounded]] = {}
        self.arithmetic, self.work = self._calibration.arithmetic, self._calibration.work
        """Of each layer, in the graph's order."""

    def model(self, in_float: Collection[str] = (), equalised: bool = True) -> onnx.ModelProto:
        """The weights of the layers that compute in float are stored in int8 too, but for the smallest."""
        in_int8 = self.work.keys() - set(in_float)
        sizes = {name: layer.weights.size for name, layer in self._network.layers.items()}
        smallest = sorted((name for name in sizes if name not in in_int8), key=sizes.__getitem__)
        most = _MOST_IN_FLOAT * sum(sizes.values())
        exact = [
            name
            for name, size in zip(smallest, accumulate(map(sizes.__getitem__, smallest)), strict=True)
            if size <= most
        ]
        widened = {name: self._for_float(name) for name in sizes if name not in in_int8 and name not in exact}
        return Writing(
            self._network, self._kernels, self._rounding(equalised), widened, in_int8, exact
        ).model()

    def with_only(self, in_int8: Collection[str]) -> onnx.ModelProto:
        """The other layers are exact, so that all the error is from these."""
        return Writing(
            self._network, self._kernels, self._roundings[True], {}, in_int8, self._network.makers
        ).model()

    def _for_float(self, name: str) -> tuple[Grid, Rounded]:
        """Float kernels do not saturate. Weights that an int8 layer may share stay as that has them."""
        if name not in self._of_float_layers:
            layer, (grids, weights) = self._network.layers[name], self._roundings[True]
            grid, moments = grids[layer.input], self._calibration.moments[layer.node.input[1]]
            # Dividing the input by its factors takes a pass over it.
            grid = grid if needs_factors(layer, grid) else grid._replace(factors=np.ones(1, np.float32))
            own = weights[name] if layer in self._network.sharing else rounded(layer, grid, moments, 0, 8)
            self._of_float_layers[name] = grid, own
        return self._of_float_layers[name]

    def _rounding(self, equalised: bool) -> Rounding:
        if equalised not in self._roundings:
            self._roundings[equalised] = self._rounded(equalised)
        return self._roundings[equalised]

    def _rounded(self, equalised: bool) -> Rounding:
        network, moments = self._network, self._calibration.moments
        grids = grids_of(network, self._axes, self._calibration.extremes, self._kernels.unsigned, equalised)
        biased = {
            layer.input: grids[layer.input] for layer in network.layers.values() if layer.bias is not None
        }
        errors = mean_errors(biased, tensors_of(network, biased, self._some, self._threads))
        weights = {
            name: rounded(
                x, grids[x.input], moments[x.node.input[1]], errors.get(x.input, 0), self._weight_bits
            )
            for name, x in network.layers.items()
        }
        return Rounding(grids, weights)
