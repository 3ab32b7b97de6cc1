"""What a program may do to an image before its preprocessing: read a camera's colours, rows or rotation wrongly."""

from collections.abc import Collection, Iterator
from functools import partial
from itertools import permutations

import numpy as np
from PIL import Image, ImageOps

from samesight.base.arrays import Floats
from samesight.diagnosis.causes.trials import Trial

# The weights of red and blue in luma.
_STANDARDS = {"BT.601": (0.299, 0.114), "BT.709": (0.2126, 0.0722)}
_VIDEO_GAINS, _VIDEO_BLACK = np.array([219, 224, 224]) / 255, 16
_ALIGNED_PIXELS, _ALIGNED_BYTES = (16, 32, 64, 128), (4, 64)
_TURNS = {
    "turned a quarter to the left": Image.Transpose.ROTATE_90,
    "turned a quarter to the right": Image.Transpose.ROTATE_270,
    "upside down": Image.Transpose.ROTATE_180,
    "mirrored left to right": Image.Transpose.FLIP_LEFT_RIGHT,
    "mirrored top to bottom": Image.Transpose.FLIP_TOP_BOTTOM,
    "with its rows and columns exchanged": Image.Transpose.TRANSPOSE,
}


def to_yuv(standard: str = "BT.601") -> Floats:
    """(3, 3), in full range, with chroma about 0."""
    red, blue = _STANDARDS[standard]
    luma = np.array([red, 1 - red - blue, blue])
    return np.stack([luma, (np.eye(3)[2] - luma) / (2 - 2 * blue), (np.eye(3)[0] - luma) / (2 - 2 * red)])


def recolouring(name: str, deed: str, *steps: Floats) -> Trial:
    """steps: (3, 3) matrices, or (3, 4) with offsets. Each gives whole levels."""
    terms = tuple(tuple(np.pad(step, ((0, 0), (0, 4 - step.shape[1]))).ravel().tolist()) for step in steps)
    return Trial(name, deed=deed, picture=partial(_recoloured, terms))


def _recoloured(steps: tuple[tuple[float, ...], ...], image: Image.Image) -> Image.Image:
    for terms in steps:
        image = image.convert("RGB", terms)
    return image


def _written(standard: str = "BT.601", video: bool = True) -> Floats:
    gains, black = (_VIDEO_GAINS, _VIDEO_BLACK) if video else (np.ones(3), 0)
    return np.column_stack([gains[:, None] * to_yuv(standard), [black, 128, 128]])


def _read(standard: str = "BT.601", video: bool = True) -> Floats:
    return np.linalg.inv(np.vstack([_written(standard, video), [0, 0, 0, 1]]))[:3]


def of_colours() -> Iterator[Trial]:
    deed = "exchanges U and V, as when NV21 is read as NV12"
    yield recolouring("uv_swap", deed, _written()[[0, 2, 1]], _read())
    expected = "the model expects 0 and 255"
    deed = f"reads YUV in video range as full range, so that black is 16 and white 235; {expected}"
    yield recolouring("yuv_range", deed, _written(), _read(video=False))
    deed = f"reads YUV in full range as video range, so that 16 is black and 235 white; {expected}"
    yield recolouring("yuv_range", deed, _written(video=False), _read())
    for written, read in permutations(_STANDARDS):
        deed = f"reads the YUV of {written} with the matrix of {read}"
        yield recolouring("yuv_matrix", deed, _written(written), _read(read))


def of_tones() -> Iterator[Trial]:
    """Any other curve of the levels errs somewhat as one of these does."""
    yield Trial("colour_transform", words="an image with more contrast", picture=ImageOps.equalize)
    for words, power in (("a darker image", 1.5), ("a lighter image", 1 / 1.5)):
        yield Trial("colour_transform", words=words, picture=partial(raised, power))


def raised(power: float, image: Image.Image) -> Image.Image:
    return image.point(np.rint(255 * np.linspace(0, 1, 256) ** power).astype(int).tolist() * 3)


def of_rows(widths: Collection[int]) -> Iterator[Trial]:
    """Alignments that do the same to these widths are tried once, and named together."""
    names = {3 * count: f"{count} pixels" for count in _ALIGNED_PIXELS}
    names |= {count: f"{count} bytes" for count in _ALIGNED_BYTES}
    by_effect: dict[tuple[int, ...], list[int]] = {}
    for alignment in names:
        by_effect.setdefault(tuple(-3 * width % alignment for width in widths), []).append(alignment)
    for alike in (own for spare, own in by_effect.items() if any(spare)):
        words = " or ".join(names[alignment] for alignment in alike)
        deed = f"reads rows that are aligned to {words} as if they were packed"
        yield Trial("row_stride", deed=deed, picture=partial(_read_as_packed, alike[0]))
        deed = f"reads packed rows as if they were aligned to {words}"
        yield Trial("row_stride", deed=deed, picture=partial(_read_as_aligned, alike[0]))


def _read_as_packed(alignment: int, image: Image.Image) -> Image.Image:
    rows = np.asarray(image).reshape(image.height, -1)
    buffer = np.pad(rows, ((0, 0), (0, -rows.shape[1] % alignment))).ravel()
    return Image.fromarray(buffer[: rows.size].reshape(image.height, -1, 3))


def _read_as_aligned(alignment: int, image: Image.Image) -> Image.Image:
    length = 3 * image.width
    buffer = np.pad(np.asarray(image).ravel(), (0, -length % alignment * image.height))
    return Image.fromarray(buffer.reshape(image.height, -1)[:, :length].reshape(image.height, -1, 3))


def _dithered(image: Image.Image) -> Image.Image:
    pixels = np.asarray(image)
    noise = np.random.default_rng(0).choice(np.array([-1, 0, 0, 0, 0, 1], np.int16), pixels.shape)
    return Image.fromarray((pixels + noise).clip(0, 255).astype(np.uint8))


DITHER = Trial("rounding", picture=_dithered)
"""As much as two sound programs differ, by how they round when they decode and resize."""
FLAT = Trial("flat", picture=lambda image: Image.new(image.mode, image.size, "gray"))
"""With nothing left to see."""


def of_turns() -> Iterator[Trial]:
    for words, turn in _TURNS.items():
        deed = f"gives the image {words}; the model expects it upright"
        yield Trial("image_rotation", deed=deed, picture=partial(_turned, turn))


def _turned(turn: Image.Transpose, image: Image.Image) -> Image.Image:
    return image.transpose(turn)
