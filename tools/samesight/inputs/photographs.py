"""The photographs that scikit-image ships, for when the user names none."""

from importlib.util import find_spec
from pathlib import Path

from samesight.base.errors import SamesightError, install_hint

_NAMES = (
    "astronaut.png",
    "camera.png",
    "chelsea.png",
    "coffee.png",
    "motorcycle_left.png",
    "motorcycle_right.png",
    "rocket.jpg",
)


def photographs() -> list[Path]:
    # Found without importing it, which takes a second.
    package = find_spec("skimage")
    if package is None or package.origin is None:
        raise SamesightError(f"the sample photographs come with scikit-image. Run {install_hint('demo')}.")
    return [Path(package.origin).parent / "data" / name for name in _NAMES]
