"""What a model may not say about itself. Each key is a flag, a TOML key and a keyword argument.

The command's help is made from this module, so it imports nothing heavy.
"""

import math
import os
import re
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from samesight.base import registry
from samesight.base.errors import SamesightError
from samesight.inputs.user_function import UserFunction, names_code

MAX_SIDE = 16_384
FILTERS = (
    *("bilinear", "bicubic", "nearest", "lanczos", "box"),
    *(
        "opencv-linear",
        "opencv-nearest",
        "opencv-cubic",
        "opencv-area",
        "aligned-linear",
        "asymmetric-linear",
    ),
)


class Size(NamedTuple):
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


def _size(value: Any) -> Size:
    # A bare pair is refused: half of the field writes the height first.
    found = re.fullmatch(r"(\d+)(?:\s*[xX\u00d7]\s*(\d+))?", str(value).strip())
    if not found:
        raise ValueError("give one number, or WIDTHxHEIGHT such as 640x480")
    return Size(_whole(found[1]), _whole(found[2] or found[1]))


def _float(value: Any) -> float:
    """NaN for what is no number. Going by its text keeps `true` from being 1."""
    try:
        return float(str(value))
    except ValueError:
        return math.nan


def _number(low: float, high: float) -> Callable[[Any], float]:
    def parse(value: Any) -> float:
        if not low < _float(value) <= high:
            raise ValueError(f"give a number above {low:g} and up to {high:g}")
        return _float(value)

    return parse


def _whole(value: Any) -> int:
    number = _number(0, MAX_SIDE)(value)
    if not number.is_integer():
        raise ValueError("give a whole number")
    return int(number)


def _bits(value: Any) -> int:
    if _float(value) not in range(8, 17):
        raise ValueError("give a whole number from 8 to 16")
    return int(_float(value))


def _per_channel(value: Any) -> tuple[float, ...]:
    # An array or a tensor is read as the list that it holds.
    value = value.tolist() if hasattr(value, "tolist") else value
    text = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    numbers = tuple(map(_float, re.split(r"[,;\s]+", text.strip("[](), "))))
    if len(numbers) not in (1, 3) or not all(map(math.isfinite, numbers)):
        raise ValueError("give one number or three, such as 0.485,0.456,0.406")
    return numbers


def _colour(value: Any) -> tuple[float, ...]:
    if not all(number in range(256) for number in _per_channel(value)):
        raise ValueError("give whole numbers from 0 to 255")
    return _per_channel(value)


def _labels(value: Any) -> Mapping[int, str]:
    from samesight.inputs.labels import load_labels

    if isinstance(value, str | os.PathLike):
        return load_labels(value)
    if isinstance(value, list | tuple):
        value = dict(enumerate(value))
    if not isinstance(value, Mapping) or not all(
        str(key).removeprefix("-").isdecimal() and isinstance(name, str | int) for key, name in value.items()
    ):
        raise ValueError("give a file, a list of names or a map from ids to names")
    return {int(key): str(name) for key, name in value.items()}


def _characters(value: Any) -> tuple[str, ...]:
    from samesight.inputs.dictionary import load_dictionary

    if isinstance(value, str | os.PathLike):
        return load_dictionary(value)
    if not isinstance(value, list | tuple) or not all(isinstance(each, str) for each in value):
        raise ValueError("give a file, or a list of characters")
    return tuple(value)


def _priors(value: Any) -> tuple[tuple[float, ...], ...]:
    from samesight.inputs.priors import load_priors

    return load_priors(value)


def _function(value: Any) -> str:
    if callable(value):
        return UserFunction.of(value)
    if not names_code(value):
        raise ValueError("give FILE.py:FUNCTION")
    return value if isinstance(value, UserFunction) else str(value).strip()


def _by_name(value: Any) -> Mapping[str, str]:
    if not isinstance(value, Mapping):
        items = value if isinstance(value, list | tuple) else str(value).split(",")
        pairs = (str(item).partition("=") for item in items if str(item).strip())
        value = {name: meaning or name for name, _, meaning in pairs}
    return {
        str(name).strip(): " ".join(
            map(str, meaning if isinstance(meaning, list | tuple) else [meaning])
        ).strip()
        for name, meaning in value.items()
    }


def _path(value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise ValueError("give a file")
    return os.fspath(value)


def _paths(value: Any) -> tuple[str, ...]:
    listed = value if isinstance(value, list | tuple) else [value]
    if not listed or not all(isinstance(path, str | os.PathLike) for path in listed):
        raise ValueError("give a file, a folder or a glob, or a list of them")
    return tuple(map(os.fspath, listed))


def _key(default: Any, parse: Callable[[Any], Any], metavar: str, about: str) -> Any:
    return field(
        default_factory=lambda: default, metadata={"parse": parse, "metavar": metavar, "help": about}
    )


def _choice(about: str, *choices: str, group: registry.Group | None = None) -> Any:
    """group: where plug-ins add more. A function of the user's own will then do too."""

    def parse(value: Any) -> str:
        if group and (callable(value) or names_code(value)):
            return _function(value)
        choice = str(value).strip().lower().replace("_", "-")
        known = choices if choice in choices or not group else (*choices, *registry.entries(group))
        for name in known:
            if name.lower().replace("_", "-") == choice:
                return name
        raise ValueError(f"choose from {', '.join(dict.fromkeys(known))}")

    return _key(
        choices[0], parse, "NAME", f"{about}: {', '.join(choices)}" + ", or FILE.py:FUNCTION" * bool(group)
    )


@dataclass(frozen=True)
class Settings:
    size: Size | None = _key(None, _size, "N|WxH", "the input's size, or with short-side its shorter side")  # noqa: RUF009
    resize: str = _choice(
        "how an image gets that size", "none", "stretch", "letterbox", "short-side", "crop", "height"
    )
    max_size: int = _key(MAX_SIDE, _whole, "N", "with short-side, the most that the longer side may be")
    rounding: str = _choice("how a resize rounds to whole pixels", "down", "nearest", "truncate")
    multiple: int = _key(1, _whole, "N", "with none or short-side, shrink each side to a multiple of this")
    pad_multiple: int = _key(
        1, _whole, "N", "with none or short-side, pad right and below to a multiple of this"
    )
    crop_fraction: float = _key(
        1.0, _number(0.01, 1), "X", "with crop or stretch, the middle part that is kept"
    )
    pad_value: tuple[float, ...] = _key(
        (114.0,),
        _colour,
        "N[,N,N]",
        "the padding's gray, or its red, green and blue; default 114",
    )
    pad_position: str = _choice("with letterbox, where the image lies", "centre", "top-left")
    filter: str = _choice("the resize filter", *FILTERS)
    bit_depth: int | None = _key(None, _bits, "N", "how many bits of a 16-bit image's samples are used")
    channels: str = _choice("the input's channels", "rgb", "bgr", "gray")
    layout: str = _choice("the input's axes", "nchw", "nhwc")
    scale: float = _key(255.0, _number(0, 1e6), "X", "the input is (pixel / scale - mean) / std; default 255")
    mean: tuple[float, ...] = _key((0.0,), _per_channel, "X[,X,X]", "in the input's channel order; default 0")
    std: tuple[float, ...] = _key((1.0,), _per_channel, "X[,X,X]", "in the input's channel order; default 1")
    mean_file: str | None = _key(
        None, _path, "FILE", "a .binaryproto or .npy image to subtract from the pixels first"
    )
    preprocess: str | None = _key(
        None,
        lambda value: None if value == "none" else _function(value),
        "FILE.py:FUNCTION",
        "your own preprocessing",
    )
    inputs: Mapping[str, str] = _key({}, _by_name, "NAME=VALUE,...", "what inputs other than the image get")
    outputs: Mapping[str, str] = _key(
        {}, _by_name, "NAME[=AS],...", "the outputs to decode, and under what names"
    )
    decoder: str = _choice(
        "how to read the outputs", "auto", *registry.own_names("decoders"), group="decoders"
    )
    nms_iou: float | None = _key(
        None, _number(0, 1), "X", "the IoU threshold of NMS; by default the one that is usual for the model"
    )
    max_detections: int = _key(300, _whole, "N", "the most that NMS keeps; default 300")
    keypoints: int | None = _key(None, _whole, "N", "with yolo-pose, how many points an object has")
    priors: tuple[tuple[float, ...], ...] = _key(
        (), _priors, "FILE", "with prior-boxes, their centres and sizes"
    )
    labels: Mapping[int, str] = _key({}, _labels, "FILE", "the class names")
    dictionary: tuple[str, ...] = _key((), _characters, "FILE", "with ctc, the characters, one in each line")
    calibration: tuple[str, ...] = _key((), _paths, "IMAGES", "what int8 is calibrated on; default IMAGES")
    plan: str | None = _key(None, _path, "FILE", "a mixed precision that `samesight repair` wrote")

    @property
    def free_axes(self) -> tuple[int, ...]:
        """The input's axes whose length varies, which are its height and width or none."""
        return tuple(map(self.layout.index, "hw")) if self.varies else ()

    @property
    def varies(self) -> bool:
        """Whether the input's size depends on the image's."""
        return self.resize in ("none", "short-side", "height")


def parse_settings(given: Mapping[str, Any], origin: str = "") -> dict[str, Any]:
    """Checked values by key. `origin` names the file that they came from, if any."""
    parsers = {entry.name: entry.metadata["parse"] for entry in fields(Settings)}
    parsed = {}
    for spelled, value in given.items():
        key = spelled.strip().lower().replace("-", "_")
        if key not in parsers:
            raise SamesightError(
                f"{origin or 'settings'}: unknown key {spelled!r}. The keys are {', '.join(parsers)}."
            )
        if key in parsed:
            raise SamesightError(f"{origin or 'settings'}: {key} is given twice. Keep one.")
        try:
            if value is not None:
                parsed[key] = parsers[key](value)
        except ValueError as error:
            name = f"{origin}: {spelled}" if origin else "--" + key.replace("_", "-")
            raise SamesightError(f"{name} is {value!r:.60}: {error}.") from error
    return parsed


def spelled(value: Any) -> str:
    """A setting as it is typed."""
    if type(value) is tuple:
        return ",".join(map(spelled, value))
    if isinstance(value, Mapping):
        return ",".join(f"{name}={meaning}" for name, meaning in value.items())
    return f"{value:.8g}" if isinstance(value, float) else str(value)


def as_flags(settings: Mapping[str, Any]) -> str:
    return " ".join(
        f"--{key.replace('_', '-')} {shlex.quote(spelled(value))}" for key, value in settings.items()
    )
