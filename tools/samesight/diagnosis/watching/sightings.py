"""Running a program on single images, to see the tensor that it makes of each."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError
from samesight.core.ids import ImageId
from samesight.core.pictures import Inputs
from samesight.core.results import Result
from samesight.diagnosis.causes.feeding import Photograph, fed
from samesight.diagnosis.causes.input_pictures import pictured_inputs
from samesight.inputs.settings import Settings, Size
from samesight.sides.pipeline import Seen
from samesight.sides.programs.base import Program
from samesight.sides.programs.saved_tensors import Call

_log = logging.getLogger("samesight")
_WATCHED, _WORST = 4, 2
_LEAST_SIDE = 8


@dataclass(frozen=True)
class Sighting:
    key: ImageId
    photograph: Photograph
    tensor: Array
    """The first slot of its input, in float32 with three axes."""
    layout: str
    outputs: Mapping[str, Array]
    result: Result
    is_last: bool = True
    """Whether no other network ran after it."""

    @property
    def size(self) -> Size:
        return Size(*self.planes().shape[:0:-1])

    @property
    def is_blank(self) -> bool:
        """Whether no network could see the image in it."""
        return not (np.isfinite(self.tensor).all() and np.ptp(self.tensor))

    def batch(self, layout: str) -> Array:
        planes = self.planes()
        return np.ascontiguousarray(planes if layout == "nchw" else np.moveaxis(planes, 0, 2))[None]

    def planes(self, memory: str = "") -> Array:
        """(channels, height, width). memory: the layout in which it was filled, if that is not its own."""
        planes = self.tensor if self.layout == "nchw" else np.moveaxis(self.tensor, 2, 0)
        if memory in ("", self.layout):
            return planes
        if memory == "nchw":
            return self.tensor.reshape(planes.shape)
        return np.moveaxis(self.tensor.reshape(*planes.shape[1:], -1), 2, 0)


def pictured(sightings: Sequence[Sighting], own: Settings) -> dict[ImageId, Inputs]:
    """Their tensors, beside those that the model's own settings give."""
    seen = {each.key: each for each in sightings}
    return pictured_inputs(
        seen, lambda key: (seen[key].planes(), fed(seen[key].photograph, own, [])[0]), own, seen=True
    )


def varied(keys: Sequence[ImageId], sizes: Mapping[ImageId, tuple[int, int]]) -> list[ImageId]:
    """The first few, and the widest and the tallest, which show how an image is fitted in."""
    shapes = sorted(keys, key=lambda key: sizes[key][0] / sizes[key][1])
    return list(dict.fromkeys([*keys[:_WORST], *shapes[:1], *shapes[-1:], *keys]))[:_WATCHED]


def watch(
    program: Program,
    paths: Mapping[ImageId, Path],
    expected: Sequence[int] = (),
    bit_depth: int | None = None,
    input_range: tuple[float, float] | None = None,
) -> list[Sighting]:
    """None at all unless each image gives one. Tensors that cannot be used are an error.

    expected: the shape for a tensor whose file states none. input_range: what the codes of a quantised one stand for.
    """
    sightings: list[Sighting] = []
    for key, path in paths.items():
        seen, calls = program.watched(path)
        calls = [_dequantised(call, input_range) for call in calls] if input_range else calls
        found = next(_images_in(calls, expected), None)
        if not (found and isinstance(seen, Seen)):
            if any(call.inputs for call in calls) and not found:
                shapes = ", ".join(
                    dict.fromkeys(str(list(x.shape)) for c in calls for x in c.inputs.values())
                )
                raise SamesightError(
                    f"of those of {program.name}, none is an image: {shapes:.200}. "
                    "If you save it, put its shape in its name, as in input.1x3x480x640.f32."
                )
            return []
        _log.info("Watching the program's tensors: image %d of %d", len(sightings) + 1, len(paths))
        sightings.append(
            Sighting(key, Photograph(path, bit_depth), *found, seen.result, found[2] is calls[-1].outputs)
        )
    return sightings


def _dequantised(call: Call, ends: tuple[float, float]) -> Call:
    def real(codes: Array) -> Array:
        if codes.dtype.name not in ("uint8", "int8"):
            return codes
        return np.asarray(
            ends[0] + (codes.astype(np.float32) - np.iinfo(codes.dtype.name).min) * np.ptp(ends) / 255
        )

    return call._replace(inputs={name: real(values) for name, values in call.inputs.items()})


def _images_in(
    calls: Sequence[Call], expected: Sequence[int] = ()
) -> Iterator[tuple[Array, str, Mapping[str, Array]]]:
    """The likeliest first: one of the expected size, and of those the last, since a warm-up comes before."""
    found = []
    for place, call in enumerate(calls):
        for values in call.inputs.values():
            if image := image_in(values, expected):
                found.append(((image[0].size == np.prod(expected), place), (*image, call.outputs)))
    return (each for _, each in sorted(found, key=lambda each: each[0], reverse=True))


def image_in(values: Array, expected: Sequence[int]) -> tuple[Array, str] | None:
    """Its first slot and its layout, if it is an image."""
    if values.ndim == 1 and expected and not values.size % np.prod(expected):
        values = values.reshape(-1, *expected[-3:])
    if values.ndim not in (3, 4) or not values.size:
        return None
    tensor = values.reshape(-1, *values.shape[-3:])[0].astype(np.float32)
    layout = "nchw" if len(tensor) in (1, 3) else "nhwc"
    channels, *sides = tensor.shape if layout == "nchw" else tensor.shape[::-1]
    return (tensor, layout) if channels in (1, 3) and min(sides) >= _LEAST_SIDE else None
