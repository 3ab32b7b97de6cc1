"""The commands of tools/remote/grid."""

import argparse
import shutil
import signal
import sys
from pathlib import Path

from bootstrap.steps import SetupError, announce
from bootstrap.worker import worker_folder
from remote.cluster import cluster
from remote.proof import prove
from remote.rehearsal import rehearse
from remote.workers import DEVICES

_TEST_PATH = "/bin:/usr/bin:/usr/local/bin"


def _prepare() -> None:
    for program in ("python3", "g++"):
        if not Path("/usr/bin", program).exists():
            raise SetupError(f"A worker needs /usr/bin/{program}. Install it, then run this again.")
    if not any(shutil.which(browser, path=_TEST_PATH) for browser in ("chromium", "google-chrome")):
        announce("There is no chromium, so the test of the HTML report will fail on this worker.")
    print(f"SAMESIGHT_WORKER_CACHE={worker_folder().parent}")


def _start(port: int, device: str) -> None:
    with cluster(port, device) as running:
        print(f"Logs are in {running.processes.logs}. Ctrl-C stops it all. In another terminal:")
        print(f"  tools/test --config=remote --remote_executor={running.address}")
        print(f"Add --//tools/bazel:{device} to send the {device}'s tests to its worker.", flush=True)
        running.processes.wait_until(lambda: False)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tools/remote/grid", description="See docs/remote.md.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("prepare", help="install what a worker needs on this machine")
    start = commands.add_parser("start", help="run BuildGrid, PostgreSQL and two workers on loopback")
    start.add_argument("--port", type=int, default=50051, help="0 takes a free one (default: %(default)s)")
    start.add_argument(
        "--device",
        choices=DEVICES,
        default="gpu",
        help="what the second worker claims (default: %(default)s)",
    )
    check = commands.add_parser("check", help="prove remote execution on such a service")
    check.add_argument("--quick", action="store_true", help="only what needs no service")
    return parser


def main() -> None:
    arguments = _parser().parse_args()
    for each in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.default_int_handler)
    try:
        if arguments.command == "prepare":
            _prepare()
        elif arguments.command == "start":
            _start(arguments.port, arguments.device)
        elif arguments.quick:
            rehearse()
        else:
            prove()
    except (SetupError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
