"""The supported operators, by `Node.kind`. Each function takes the node, then its inputs."""

from collections.abc import Callable

from trt.importing.arithmetic import clip, elementwise
from trt.importing.values import Value
from trt.uff import arithmetic, shapes, windows
from trt.uff.arithmetic import binary, reduction, unary

_ACTIVATIONS = ("relu", "sigmoid", "tanh", "elu", "selu", "softsign", "softplus")
_FUNCTIONS = (
    *("neg", "exp", "log", "abs", "sqrt", "ceil", "floor", "sin", "cos", "tan", "sinh", "cosh"),
    *("asin", "acos", "atan", "asinh", "acosh", "atanh"),
)

OPERATORS: dict[str, Callable[..., Value]] = {
    **{f"Activation {name}": unary(name.title()) for name in _ACTIVATIONS},
    **{f"Binary {name}": binary(name.title()) for name in ("add", "sub", "mul", "div", "min", "max", "pow")},
    **{
        f"Reduce {name}": reduction(f"Reduce{name.title()}") for name in ("sum", "prod", "max", "min", "mean")
    },
    **{f"Unary {name}": unary(name.title()) for name in _FUNCTIONS},
    "Activation relu6": unary(lambda x: clip(x, 0, 6)),
    "ArgMax": arithmetic.arg_extreme,
    "ArgMin": arithmetic.arg_extreme,
    "BatchNorm": windows.batch_norm,
    "Concat": shapes.concat,
    "Const": shapes.const,
    "Conv": windows.convolution,
    "ConvTranspose": windows.transposed_convolution,
    "ExpandDims": shapes.expand_dims,
    "Flatten": shapes.flatten,
    "FullyConnected": windows.fully_connected,
    "Identity": lambda source, x: x,
    "LeakyRelu": arithmetic.leaky_relu,
    "LRN": windows.lrn,
    "MarkOutput": lambda source, x: x,
    "Pad": shapes.pad,
    "Pool avg": windows.pooling,
    "Pool max": windows.pooling,
    "Reshape": shapes.reshape,
    "Shape": shapes.shape,
    "Softmax": arithmetic.softmax,
    "Squeeze": shapes.squeeze,
    "Stack": shapes.stack,
    "StridedSlice": shapes.strided_slice,
    "Transpose": shapes.transpose,
    "Unary rsqrt": unary(lambda x: elementwise("Reciprocal", elementwise("Sqrt", x))),
    "Unary square": unary(lambda x: elementwise("Mul", x, x)),
    # Older converters pass on these operators of later TensorFlows as custom ones.
    "_AddV2": binary("Add"),
    "_FusedBatchNormV3": windows.batch_norm,
}
