"""`grid check --quick`: --config=remote with this machine in the workers' place, and no service."""

import subprocess

from bootstrap.steps import CHECKOUT, SetupError
from bootstrap.worker import worker_folder
from remote.audit import audit
from remote.workers import DEVICES

# One for the workers' Python, and one for their compiler.
_TARGETS = ("//tools/testkit:testkit_test", "//edgetpu/fixtures:libsound.so")


def rehearse() -> None:
    # The same for each command, so that Bazel analyses the targets once.
    flags = [
        "--config=remote",
        "--remote_executor=",
        "--spawn_strategy=sandboxed",
        "--jobs=auto",
        "--noshow_progress",
        f"--test_env=SAMESIGHT_WORKER_CACHE={worker_folder().parent}",
        *(f"--//tools/bazel:{device}" for device in DEVICES),
    ]
    _bazel("build", *flags, "--nobuild", "//...")
    tests = 'deps(kind(_test, //...) except attr(tags, "\\bmanual\\b", //...))'
    audit(_bazel("cquery", *flags, "--output=jsonproto", tests))
    print(_bazel("test", *flags, *_TARGETS), end="")


def _bazel(verb: str, *arguments: str) -> str:
    command = [f"{CHECKOUT}/tools/dev", "bazel", verb, *arguments]
    result = subprocess.run(command, cwd=CHECKOUT, stdout=subprocess.PIPE, text=True)
    if result.returncode != 0:
        raise SetupError(f"{result.stdout}`bazel {verb}` failed with --config=remote.")
    return result.stdout
