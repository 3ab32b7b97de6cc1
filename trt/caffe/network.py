"""A prototxt as the network that Caffe would test with: its inputs, and its layers in one form."""

from dataclasses import dataclass
from pathlib import Path

from samesight import SamesightError
from samesight.plugin import located
from samesight.plugin.system import limits
from trt.caffe.inputs import data_layer_shapes, header_shapes
from trt.caffe.prototxt import Block, count_blocks, parse_prototxt
from trt.importing.files import is_text, read_model_file

MOST_LAYERS = 20_000

_PHASES = {0: "TRAIN", 1: "TEST"}
# In the order of their numbers, from 1. The names are today's in capitals with underscores, but for SOFTMAX_LOSS.
_V1_TYPES = (
    *("Accuracy", "BNLL", "Concat", "Convolution", "Data", "Dropout", "EuclideanLoss", "Flatten", "HDF5Data"),
    *("HDF5Output", "Im2col", "ImageData", "InfogainLoss", "InnerProduct", "LRN", "MultinomialLogisticLoss"),
    *(
        "Pooling",
        "ReLU",
        "Sigmoid",
        "Softmax",
        "SoftmaxLoss",
        "Split",
        "TanH",
        "WindowData",
        "Eltwise",
        "Power",
    ),
    *(
        "SigmoidCrossEntropyLoss",
        "HingeLoss",
        "MemoryData",
        "ArgMax",
        "Threshold",
        "DummyData",
        "Slice",
        "MVN",
    ),
    *("AbsVal", "Silence", "ContrastiveLoss", "Exp", "Deconvolution"),
)
_TYPE_OF_V1 = {key: name for number, name in enumerate(_V1_TYPES, 1) for key in (name.upper(), str(number))}
_MEASURES = ("Accuracy", "DetectionEvaluate", "HDF5Output")


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    type: str
    bottoms: list[str]
    tops: list[str]
    definition: Block

    def __str__(self) -> str:
        return f"layer {self.name!r} ({self.type})"

    @property
    def measures_training(self) -> bool:
        return self.type.endswith("Loss") or self.type in _MEASURES


@dataclass(frozen=True)
class Network:
    name: str
    inputs: dict[str, list[int] | None]
    layers: list[Layer]


def read_network(path: Path) -> Network:
    # The suffix comes first, or large weights in this place would only be called too large.
    if path.suffix == ".caffemodel" or not is_text(
        content := read_model_file(path, limits.MAX_PROTOTXT_BYTES)
    ):
        raise SamesightError(
            f"{path} is not UTF-8 text. Give the .prototxt as the graph and the .caffemodel as the weights."
        )
    with located(str(path)):
        # Caffe reads bytes, so comments in any encoding are fine.
        text = content.decode("utf-8-sig", errors="replace")
        _check_length(count_blocks(text, "layers?"))
        return _network(parse_prototxt(text))


def _check_length(layers: int) -> None:
    if layers > MOST_LAYERS:
        raise SamesightError(f"it is over the limit of {MOST_LAYERS:,} layers. Use a smaller network.")


def _network(root: Block) -> Network:
    if "layer" in root and "layers" in root:
        raise SamesightError(
            "it mixes `layer` with the older `layers`, which Caffe refuses too. Use one form."
        )
    definitions = root.blocks("layer") + root.blocks("layers")
    if not definitions:
        if root.fields.keys() & {"net", "train_net", "base_lr"}:
            raise SamesightError("it describes a solver, not a network. Give the deploy .prototxt.")
        raise SamesightError("it has no layers. Give the network's .prototxt.")
    _check_length(len(definitions))
    inputs = header_shapes(root)
    training_inputs: dict[str, list[int] | None] = {}
    layers = []
    for number, definition in enumerate(definitions, 1):
        with located(f"layer {number}"):
            layer = _layer(definition, is_v1="layers" in root)
        with located(str(layer)):
            tested = _is_tested(definition, root.block("state"))
            if not layer.bottoms and (layer.type in ("Input", "Python") or layer.type.endswith("Data")):
                shapes = data_layer_shapes(layer.type, definition, layer.tops)
                (inputs if tested else training_inputs).update(shapes)
            elif tested:
                layers.append(layer)
    return Network(root.text("name"), inputs or training_inputs, layers)


def _layer(definition: Block, is_v1: bool) -> Layer:
    if is_v1 and "layer" in definition:
        raise SamesightError("it is in Caffe's first format. Run Caffe's upgrade_net_proto_text on the file.")
    type_name = definition.text("type")
    if not type_name:
        raise SamesightError("it has no type. Give it one.")
    if is_v1:
        type_name = _TYPE_OF_V1.get(type_name.replace("_", ""), type_name)
    tops = definition.texts("top")
    name = definition.text("name", tops[0] if tops else "")
    return Layer(name, type_name, definition.texts("bottom"), tops, definition)


def _is_tested(definition: Block, state: Block) -> bool:
    if includes := definition.blocks("include"):
        return any(_meets(rule, state) for rule in includes)
    return not any(_meets(rule, state) for rule in definition.blocks("exclude"))


def _meets(rule: Block, state: Block) -> bool:
    level, stages = state.integer("level", 0), set(state.texts("stage"))
    return (
        rule.choice("phase", _PHASES, "TEST") == "TEST"
        and rule.integer("min_level", level) <= level <= rule.integer("max_level", level)
        and stages.issuperset(rule.texts("stage"))
        and stages.isdisjoint(rule.texts("not_stage"))
    )
