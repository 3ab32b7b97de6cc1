"""The `samesight` command."""

import faulthandler
import logging
import os
import sys
import traceback
from collections.abc import Sequence

from samesight.base.errors import SamesightError
from samesight.cli.arguments import parse

COULD_NOT_TELL = 2
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    options = parse(argv)
    if argv is None and sys.stderr:
        # Where native code in this process crashes, the user at least learns whose it was.
        faulthandler.enable(sys.__stderr__ or sys.stderr, all_threads=False)
    # Only now, so that --help and mistyped flags answer at once.
    from samesight.base.reading import planning
    from samesight.cli.handlers import HANDLERS
    from samesight.core.words import printable

    log, handler = logging.getLogger("samesight"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.WARNING if options.pop("quiet") else logging.INFO)
    log.propagate = False
    try:
        with planning({flag: options.get(flag[2:]) for flag in ("--json", "--junit", "--html")}):
            return HANDLERS[options.pop("command")](options)
    except SamesightError as error:
        if os.environ.get("SAMESIGHT_DEBUG"):
            traceback.print_exc()
        print(f"samesight: {printable(str(error))}", file=sys.stderr)
        return COULD_NOT_TELL
    except MemoryError:
        print("samesight: out of memory. Use fewer or smaller images.", file=sys.stderr)
        return COULD_NOT_TELL
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception:
        # Python would exit with 1, which a build would read as "different".
        traceback.print_exc()
        return COULD_NOT_TELL
    finally:
        log.removeHandler(handler)
