"""What the function for a layer is given."""

from dataclasses import dataclass

from samesight import SamesightError
from trt.caffe.network import Layer
from trt.caffe.prototxt import Block
from trt.caffe.weights import Weights
from trt.importing.values import Array, Shape, Value


@dataclass(frozen=True)
class Call:
    """`settings` is the layer's own block, such as its `convolution_param`."""

    layer: Layer
    settings: Block
    bottoms: list[Value]
    weights: Weights

    @property
    def x(self) -> Value:
        return self.expect_bottoms(1)[0]

    @property
    def image(self) -> Value:
        if self.x.rank != 4:
            raise SamesightError(f"it needs 4 axes, and gets shape {self.x.shape}. Check the input's shape.")
        return self.x

    def expect_bottoms(self, *counts: int) -> list[Value]:
        if len(self.bottoms) not in counts:
            expected = " or ".join(map(str, counts))
            raise SamesightError(f"it has {len(self.bottoms)} bottoms. Give it {expected}.")
        return self.bottoms

    def blobs(self, *shapes: Shape) -> list[Array]:
        return self.weights.take(self.layer, shapes)
