"""The ways in which a prototxt declares its inputs. A shape is None where it gives none."""

from itertools import zip_longest

from samesight import SamesightError
from trt.caffe.blobs import LEGACY_AXES
from trt.caffe.prototxt import Block

Declared = dict[str, list[int] | None]


def header_shapes(root: Block) -> Declared:
    names, sizes = root.texts("input"), root.integers("input_dim")
    if sizes and len(sizes) != 4 * len(names):
        raise SamesightError(f"it has {len(sizes)} input_dim for {len(names)} inputs. Give four for each.")
    in_fours = [sizes[start : start + 4] for start in range(0, len(sizes), 4)]
    return _paired(names, in_fours or _shapes(root, "input_shape"))


def data_layer_shapes(type_name: str, definition: Block, tops: list[str]) -> Declared:
    if type_name in ("Input", "DummyData"):
        settings = definition.block("input_param" if type_name == "Input" else "dummy_data_param")
        legacy = [list(shape) for shape in zip(*map(settings.integers, LEGACY_AXES), strict=False)]
        shapes = _shapes(settings, "shape") or legacy
        return _paired(tops, shapes * len(tops) if len(shapes) == 1 else shapes)
    if type_name == "MemoryData":
        settings = definition.block("memory_data_param")
        return _paired(tops, [[settings.integer(axis, 0) for axis in ("batch_size", *LEGACY_AXES[1:])]])
    image = _image_shape(definition)
    return _paired(tops, [image] if image else [])


def _image_shape(definition: Block) -> list[int] | None:
    transform, files = definition.block("transform_param"), definition.block("image_data_param")
    resize = transform.block("resize_param")
    crop = transform.integer("crop_size", 0) or definition.block("data_param").integer("crop_size", 0)
    height = crop or resize.integer("height", 0) or files.integer("new_height", 0)
    width = crop or resize.integer("width", 0) or files.integer("new_width", 0)
    gray = transform.flag("force_gray", False) or not files.flag("is_color", True)
    return [1, 1 if gray else 3, height, width] if height and width else None


def _shapes(block: Block, name: str) -> list[list[int]]:
    return [shape.integers("dim") for shape in block.blocks(name)]


def _paired(names: list[str], shapes: list[list[int]]) -> Declared:
    if len(shapes) > len(names):
        raise SamesightError(f"it has {len(shapes)} input shapes for {len(names)} inputs. Name each input.")
    return dict(zip_longest(names, shapes))
