"""Errors that programs written for Coral's package catch as they did."""

from samesight import SamesightError


class EngineError(SamesightError, RuntimeError):
    """The message names the file or argument, and what to try."""


class ArgumentError(EngineError, ValueError):
    """A wrong input, option or kind of model."""
