"""Images whose 16-bit samples hold fewer bits, as cameras of 10 to 14 write them."""

from typing import Any

import numpy as np
from PIL import Image

from samesight.base.errors import SamesightError

_MOST_BITS_OF_A_CAMERA = 14
_BITS_PER_SAMPLE = 258


def check_samples(image: Image.Image, bits: int | None, name: object) -> None:
    """Refuses those that would not become a picture of 8 bits."""
    stored = max(getattr(image, "tag_v2", {}).get(_BITS_PER_SAMPLE, (8,)))
    if image.mode == "F" or (image.mode == "I" and image.format == "TIFF"):
        raise SamesightError(
            f"{name} has float, signed or 32-bit samples, whose range it does not say. Convert it to 8 or 16 bits."
        )
    # Of a TIFF's colours, Pillow gives only the high bytes.
    if stored == 16 and image.mode in ("RGB", "RGBA") and bits != 16:
        brightest = int(np.asarray(image)[..., :3].max())
        if bits or brightest.bit_length() <= _MOST_BITS_OF_A_CAMERA - 8:
            raise SamesightError(
                f"{name} is a 16-bit colour TIFF that may use fewer bits. Convert it to a 16-bit PNG, and give "
                "--bit-depth with the camera's bits."
            )


def at_depth(image: Image.Image, raw_mode: Any, source: Any, bits: int | None, name: object) -> Image.Image:
    """In 8 bits, if it had 16. raw_mode: a PNG's, from before it was loaded."""
    if image.mode.startswith("I"):
        samples = np.asarray(image).astype(np.int64)
    elif raw_mode in ("RGB;16B", "RGBA;16B"):
        # Pillow keeps the high bytes of colour. Told the other byte order, it gives the low ones.
        with Image.open(source, formats=["PNG"]) as again:
            again.tile = [tile._replace(args=raw_mode.replace("16B", "16L")) for tile in again.tile]
            samples = (np.asarray(image).astype(np.int64) << 8 | np.asarray(again))[..., :3]
    else:
        return image
    used = int(samples.max()).bit_length()
    if bits is None and 0 < used <= _MOST_BITS_OF_A_CAMERA:
        raise SamesightError(
            f"{name} has 16-bit samples and uses only {used} bits, so it would be nearly black. "
            "Give --bit-depth with the camera's bits, or 16 if it is meant to be dark."
        )
    scaled = Image.fromarray((samples >> ((bits or 16) - 8)).clip(0, 255).astype(np.uint8))
    scaled.info = image.info
    return scaled
