"""Seeded pictures with smooth blotches, for models to look at."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

# Square first, since a trace could take equal sides for one.
SIZES = ((64, 64), (96, 56), (50, 83), (121, 77))


def blotches(width: int, height: int, seed: int = 0) -> Image.Image:
    coarse = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def write_images(folder: Path, sizes: Sequence[tuple[int, int]] = SIZES) -> list[Path]:
    """PNG files whose ids are 0, 1, 2 and so on."""
    paths = [folder / f"{index}.png" for index in range(len(sizes))]
    for index, (path, size) in enumerate(zip(paths, sizes, strict=True)):
        blotches(*size, seed=index).save(path)
    return paths


def write_many(folder: Path, count: int) -> Path:
    """A new folder of small ones, all unlike."""
    folder.mkdir()
    write_images(folder, [(24, 16)] * count)
    return folder
