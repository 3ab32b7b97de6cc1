"""The `samesight` command."""

import logging
import os
import sys
import traceback
from collections.abc import Sequence
from functools import partial
from typing import Any

from samesight.base import streams
from samesight.base.errors import SamesightError
from samesight.cli.arguments import parse

COULD_NOT_TELL = 2
_INTERRUPTED = 130
_FILES = ("model", "weights", "against", "reference", "candidate")


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        from samesight.core.words import printable

        return printable(record.getMessage())


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        streams.guard()
    options = parse(argv)
    # A program that calls this, or that captures what it prints, keeps the work in its own process.
    if argv is not None or sys.stdout is not sys.__stdout__:
        return _carry_out(options)
    from samesight.base.crashes import CrashError, supervised

    files = " and ".join(str(options[key]) for key in _FILES if options.get(key))
    try:
        return supervised(partial(_carry_out, options), files)
    except CrashError as error:
        return _failed(str(error))


def _carry_out(options: dict[str, Any]) -> int:
    log, handler = logging.getLogger("samesight"), logging.StreamHandler()
    handler.setFormatter(_Printable())
    log.addHandler(handler)
    log.setLevel(logging.WARNING if options.pop("quiet") else logging.INFO)
    log.propagate = False
    try:
        # Only now, so that --help and mistyped flags answer at once.
        from samesight.base.reading import planning
        from samesight.cli.handlers import HANDLERS, with_overrides

        with planning(
            {flag: options.get(flag[2:]) for flag in ("--json", "--junit", "--html", "--markdown")}
        ):
            return HANDLERS[options.pop("command")](with_overrides(options))
    except SamesightError as error:
        if os.environ.get("SAMESIGHT_DEBUG"):
            traceback.print_exc()
        return _failed(str(error))
    except MemoryError:
        return _failed("out of memory. Use fewer or smaller images.")
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception:
        # Python would exit with 1, which a build would read as "different".
        traceback.print_exc()
        return COULD_NOT_TELL
    finally:
        log.removeHandler(handler)


def _failed(message: str) -> int:
    from samesight.core.words import printable

    print(f"samesight: {printable(message)}", file=sys.stderr)
    return COULD_NOT_TELL
