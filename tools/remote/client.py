"""A copy of this checkout that runs tests remotely, and tells where each one ran."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from bootstrap.steps import CHECKOUT, SetupError
from remote.cluster import Cluster

_TESTS_FAILED = 3


@dataclass(frozen=True)
class Run:
    """One run of one test."""

    label: str
    passed: bool
    cached: bool
    worker: str
    log: str


@dataclass(frozen=True)
class Outcome:
    runs: list[Run]
    runners: set[str]
    """How the actions were run, compilation included: "remote", "remote cache hit", "local" and so on."""


@dataclass(frozen=True)
class Client:
    checkout: Path
    variables: dict[str, str]
    cluster: Cluster

    def test(self, *arguments: str) -> Outcome:
        events = self.checkout.with_suffix(".json")
        flags = [
            f"--remote_executor={self.cluster.address}",
            "--disk_cache=",
            f"--build_event_json_file={events}",
            "--nobuild_event_json_file_path_conversion",
            "--remote_download_regex=.*/test.log",
            # Bazel's events don't name the worker, so each test's log does.
            """--run_under=/bin/sh -c 'echo "Runs on $SAMESIGHT_WORKER_NAME"; exec "$@"' sh""",
            "--show_progress_rate_limit=30",
            "--test_output=errors",
        ]
        if (status := self.bazel("test", *flags, *arguments)) not in (0, _TESTS_FAILED):
            raise SetupError(f"Bazel ended with status {status}.")
        return _outcome(events)

    def bazel(self, *arguments: str) -> int:
        with self._started(*arguments) as process:
            try:
                self.cluster.processes.wait_until(lambda: process.poll() is not None)
            finally:
                process.terminate()
        return process.returncode

    def remove_output(self) -> None:
        """This ends Bazel's server too."""
        self._started("clean", "--expunge").wait()

    def _started(self, *arguments: str) -> subprocess.Popen[bytes]:
        command = [f"{self.checkout}/tools/dev", "bazel", *arguments, "--config=remote"]
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
        return subprocess.Popen(command, cwd=self.checkout, env=inherited | self.variables)


def copy_checkout(checkout: Path) -> Path:
    """Copies the files that git doesn't ignore, so user.bazelrc has no say."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=CHECKOUT, text=True).split("\0"):
        if (CHECKOUT / name).is_file():
            (checkout / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, checkout / name)
    return checkout


@contextmanager
def client(checkout: Path, cluster: Cluster, **variables: str) -> Iterator[Client]:
    made = Client(checkout, variables, cluster)
    try:
        yield made
    finally:
        made.remove_output()


def _outcome(events: Path) -> Outcome:
    runs, runners = [], set()
    for event in map(json.loads, events.read_text().splitlines()):
        if result := event.get("testResult"):
            uri = next(each["uri"] for each in result["testActionOutput"] if each["name"] == "test.log")
            log = Path(url2pathname(urlparse(uri).path)).read_text(errors="replace")
            execution = result["executionInfo"]
            runs.append(
                Run(
                    label=event["id"]["testResult"]["label"],
                    passed=result["status"] == "PASSED",
                    cached=bool(result.get("cachedLocally") or execution.get("cachedRemotely")),
                    worker=log.partition("Runs on ")[2].partition("\n")[0],
                    log=log,
                )
            )
        elif metrics := event.get("buildMetrics"):
            runners = {each["name"] for each in metrics["actionSummary"]["runnerCount"]}
    return Outcome(runs, runners - {"internal", "total"})
