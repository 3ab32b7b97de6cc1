"""`grid check`: each claim of docs/remote.md, shown on a real service."""

import itertools
import re
import tempfile
from pathlib import Path

from bootstrap.steps import SetupError
from remote.client import Client, Outcome, Run, client, copy_checkout
from remote.cluster import cluster

_DEVICE = "npu"
_CC_TEST = "//tools/testkit:cc_device_test"
# A target of each package, and a cheap part of it for pytest's -k. Its other files are only imported.
_PYTHON_TESTS = {
    "//detectors:loading_test": "detectors and postprocessing_test.py",
    "//edgetpu:engines_test": "edgetpu and engines_test.py",
    "//npu_ops:harness_test": "npu_ops and harness_test.py",
    "//tools/samesight:repair_test": "samesight and plan_test.py",
    "//tools/testkit:testkit_test": "testkit and isolation_test.py",
    "//trt:predictor_test": "trt and mean_test.py",
}
_TESTS = {*_PYTHON_TESTS, _CC_TEST}
_DEPENDANTS_OF_TRT = {"//tools/samesight:repair_test", "//trt:predictor_test"}


def prove() -> None:
    with cluster(0, _DEVICE) as running, tempfile.TemporaryDirectory(dir="/var/tmp") as temporary:
        scratch = Path(temporary)
        checkouts = [copy_checkout(scratch / name) for name in ("first", "elsewhere/second")]
        with client(checkouts[0], running) as first:
            _each_package_runs_remotely(first)
            _a_tagged_test_goes_to_its_worker(first)
            _a_device_runs_one_test_at_a_time(first)
        # Another cache holds another Bazel. The variables are among those that a local test would inherit.
        variables = {
            "XDG_CACHE_HOME": str(scratch / "cache"),
            "OPENBLAS_L2_SIZE": "524288",
            "CC": "/bin/false",
        }
        with client(checkouts[1], running, **variables) as second:
            _all_comes_from_the_cache(second, scratch / "cache")
            _a_change_reruns_its_dependants(second)
            _a_new_pin_voids_the_python_results(second)
    print("Remote execution passed every check.")


def _each_package_runs_remotely(first: Client) -> None:
    outcome = _test_each_package(first)
    _expect(
        "A test of each package passes on the CPU's worker",
        {run.label: (run.passed, run.cached, run.worker) for run in outcome.runs},
        dict.fromkeys(_TESTS, (True, False, "cpu-worker")),
    )
    _expect("No action runs on the client", outcome.runners - {"remote cache hit"}, {"remote"})


def _a_tagged_test_goes_to_its_worker(first: Client) -> None:
    print(f"The next test must fail, unless this machine has a real {_DEVICE}.", flush=True)
    (run,) = first.test(f"--config={_DEVICE}", f"{_CC_TEST}_{_DEVICE}").runs
    _expect("A tagged test goes to its device's worker", run.worker, f"{_DEVICE}-worker")
    _expect("It passes there only if the device is real", run.passed, f"has no {_DEVICE}" not in run.log)


def _a_device_runs_one_test_at_a_time(first: Client) -> None:
    labels = {pool: f"//tools/remote:occupy_{pool}" for pool in ("cpu", _DEVICE)}
    runs = first.test(f"--//tools/bazel:{_DEVICE}", "--runs_per_test=4", *labels.values()).runs
    by_pool = {pool: [run for run in runs if run.label == label] for pool, label in labels.items()}
    _expect(
        "Of tests that are sent together, each goes only to its own pool",
        {pool: [run.worker for run in each] for pool, each in by_pool.items()},
        {pool: [f"{pool}-worker"] * 4 for pool in labels},
    )
    _expect(
        "They overlap on the CPU, and never on the device",
        {pool: _any_overlap(each) for pool, each in by_pool.items()},
        {"cpu": True, _DEVICE: False},
    )


def _all_comes_from_the_cache(second: Client, cache: Path) -> None:
    outcome = _test_each_package(second)
    _expect(
        "A client with another checkout, output base and cache gets every result from the service",
        ({run.label for run in outcome.runs if run.passed and run.cached}, outcome.runners),
        (_TESTS, {"remote cache hit"}),
    )
    _expect("It has installed no locked packages", list(cache.glob("*/python-*")), [])


def _a_change_reruns_its_dependants(second: Client) -> None:
    with (second.checkout / "trt/__init__.py").open("a") as source:
        source.write("# Changed.\n")
    runs = _test_each_package(second).runs
    _expect(
        "A change in trt reruns its own test and the one that imports it, and no other",
        {run.label: (run.passed, run.cached) for run in runs},
        {label: (True, label not in _DEPENDANTS_OF_TRT) for label in _TESTS},
    )


def _a_new_pin_voids_the_python_results(second: Client) -> None:
    print("The next Python tests must fail: the worker lacks their packages.", flush=True)
    lock = second.checkout / "third_party/requirements.lock"
    lock.write_text(re.sub(r"^(tqdm==\S+)", r"\1.post1", lock.read_text(), flags=re.MULTILINE))
    runs = _test_each_package(second).runs
    _expect(
        "After a change of the lock, no Python result is reused, and a worker with the old packages refuses",
        {run.label for run in runs if not run.passed and "This worker has no" in run.log},
        set(_PYTHON_TESTS),
    )
    _expect("The C++ result stays", [run.label for run in runs if run.cached], [_CC_TEST])


def _test_each_package(checkout: Client) -> Outcome:
    # Apart, because GoogleTest would match nothing to that filter, and pass.
    python = checkout.test(f"--test_filter={' or '.join(_PYTHON_TESTS.values())}", *_PYTHON_TESTS)
    cc = checkout.test(_CC_TEST)
    return Outcome(python.runs + cc.runs, python.runners | cc.runners)


def _any_overlap(runs: list[Run]) -> bool:
    spans = sorted([float(each) for each in run.log.partition("occupied")[2].split()] for run in runs)
    return any(later[0] < earlier[1] for earlier, later in itertools.pairwise(spans))


def _expect(claim: str, found: object, expected: object) -> None:
    if found != expected:
        raise SetupError(f"FAILED: {claim}.\n  expected: {expected}\n  found:    {found}")
    print(f"SHOWN: {claim}.", flush=True)
