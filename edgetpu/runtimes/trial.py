"""Calling libedgetpu where a crash does no harm."""

from collections.abc import Callable

from edgetpu.errors import EngineError
from samesight.plugin.system import Child

# A device on USB first loads its firmware, in some seconds.
_PATIENCE_S = 60
_ADVICE = "Install a libedgetpu that is built for the same TensorFlow version as the runtime, and replug the device."


def try_in_child(function: Callable[..., object], *arguments: object) -> None:
    """Raises what the function does, and for a crash or a hang."""
    with Child("libedgetpu") as child:
        try:
            child.call(_attempt, function, *arguments, patience_s=_PATIENCE_S)
        except EngineError:
            raise
        except RuntimeError as error:
            raise EngineError(f"{error} in a trial. {_ADVICE}") from error


def _attempt(function: Callable[..., object], *arguments: object) -> None:
    """What it gives need not be fit to send."""
    function(*arguments)
