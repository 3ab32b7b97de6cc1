"""tools/dev: sets up what a command needs, then becomes that command."""

import os
import shutil
import signal
import sys
from typing import NoReturn

from bootstrap.bazel import bazel_command, bazel_prefix
from bootstrap.conda import conda_prefix
from bootstrap.environment import locked_environment
from bootstrap.steps import CHECKOUT, SetupError, announce

_USAGE = """usage: tools/dev COMMAND [ARGS...]

COMMAND is bazel, buildifier, actionlint, or a program to run with the locked Python packages,
such as python, pytest, ruff or mypy."""


def main() -> NoReturn:
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        print(_USAGE)
        sys.exit(0 if sys.argv[1:] in (["-h"], ["--help"]) else 2)
    try:
        command = [*_set_up(sys.argv[1]), *sys.argv[2:]]
        # Python ignores this signal, and the command would inherit that.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execv(command[0], command)
    except (SetupError, OSError) as error:
        announce(str(error))
        sys.exit(2)  # To samesight's callers, 1 means "different".
    except KeyboardInterrupt:
        announce("Interrupted. Run the same command to go on.")
        sys.exit(130)


def _set_up(program: str) -> list[str]:
    # The workers have the packages, and the kernels for Arm need none.
    if program == "bazel" and {"--config=remote", "--config=aarch64"} & set(sys.argv):
        return bazel_command()
    if program == "buildifier":
        return [str(bazel_prefix() / "bin/buildifier")]
    if program == "actionlint":
        linters = conda_prefix("actionlint", ["actionlint=1.7.12", "shellcheck=0.11.0"]) / "bin"
        _prepend("PATH", str(linters))  # Without shellcheck, it would pass over the scripts in silence.
        return [str(linters / "actionlint")]
    # Bazel would build this itself, but its progress is easier to follow out here.
    environment = locked_environment()
    if program == "bazel":
        return bazel_command()
    _prepend("PATH", str(environment / "bin"))
    _prepend("PYTHONPATH", str(CHECKOUT / "tools"), str(CHECKOUT))
    path = shutil.which(program)
    if path is None:
        raise SetupError(f"There is no program called {program}. See tools/dev --help.")
    return [path]


def _prepend(variable: str, *folders: str) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [*folders, os.environ.get(variable)]))
