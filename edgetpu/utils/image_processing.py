from collections.abc import Sequence

from PIL import Image

from edgetpu.basic.pixels import within
from samesight.plugin import Size

__all__ = ["resampling_with_original_ratio"]


def resampling_with_original_ratio(
    img: Image.Image, required_size: Sequence[int], sample: int
) -> tuple[Image.Image, tuple[float, float]]:
    """The image in the top left of a black one of that width and height, and the share of each that it takes."""
    frame = Size(*map(int, required_size))
    inner = within(Size(*img.size), frame)
    padded = img.resize(inner, sample).crop((0, 0, *frame))
    return padded, (inner.width / frame.width, inner.height / frame.height)
