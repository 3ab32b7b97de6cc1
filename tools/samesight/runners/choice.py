"""From `--on` and `--device` to a target that this machine can run."""

import logging
import re
from dataclasses import replace

from samesight.base import hardware, registry
from samesight.base.errors import SamesightError
from samesight.core.plan import read_plan
from samesight.models.types import Graph, Model
from samesight.runners.base import PRECISIONS, Runner, Target

_log = logging.getLogger("samesight")
_KNOWN = (*PRECISIONS, "int8")
_ALIASES = {
    "float32": "fp32",
    "f32": "fp32",
    "bfloat16": "bf16",
    "float16": "fp16",
    "f16": "fp16",
    "half": "fp16",
}
_MOST_THREADS = _LARGEST_BATCH = 1024
_THREADS_PER_STREAM = 4
# With fewer, the streams that idle during the last images cost more than the rest gain.
_IMAGES_PER_STREAM = 8


def runner_class(name: str, graph: Graph | None = None) -> type[Runner]:
    if graph and name in graph.runners:
        own: type[Runner] = graph.runners[name]
        return own
    names = registry.entries("runners")
    if name not in names:
        raise SamesightError(
            f"unknown runner {name!r}. Choose from {', '.join(names)}; `samesight doctor` shows more."
        )
    loaded: type[Runner] = registry.load("runners", name)
    return loaded.for_graph(graph) if graph else loaded


def known_precision(text: str, argument: str) -> str:
    precision = text.strip().lower()
    precision = _ALIASES.get(precision, precision)
    if precision not in _KNOWN:
        raise SamesightError(f"{argument}: unknown precision {precision!r}. Choose from {', '.join(_KNOWN)}.")
    return precision


def _parsed(on: str) -> tuple[str, str | None]:
    name, _, precision = on.strip().lower().partition(":")
    return name, known_precision(precision, f"--on {on}") if precision else None


def runner_for(on: str) -> type[Runner]:
    return runner_class(_parsed(on)[0])


def check_choice(on: str, device: str | None, threads: int | None) -> None:
    """Refuse what no model could run on, before one is loaded."""
    name, precision = _parsed(on)
    named_target(on if precision in runner_class(name).precisions else name, device, threads)


def chosen_target(
    on: str | None, graph: Graph, device: str | None, threads: int | None, is_port: bool = False
) -> Target:
    return named_target(on, device, threads, graph) if on else fastest_target(graph, device, threads, is_port)


def target_for(
    model: Model, on: str | None, device: str | None, threads: int | None, is_port: bool = False
) -> Target:
    """Like `chosen_target`, but what `on` leaves open is as the model's plan says, if it has one."""
    if not model.settings.plan:
        return chosen_target(on, model.graph, device, threads, is_port)
    plan = read_plan(model.settings.plan)
    name, precision = _parsed(on or plan.runner)
    if precision not in (None, plan.precision):
        raise SamesightError(
            f"--on {on}: {plan.name} is a plan for {plan.precision}. "
            f"Give --on {name}:{plan.precision}, or leave out --plan."
        )
    check_mixes(model, name, plan.precision)
    return named_target(f"{name}:{plan.precision}", device, threads, model.graph)


def check_in_fp32(model: Model) -> None:
    if model.graph.precision != "fp32":
        raise SamesightError(
            f"{model.name} is in {model.graph.precision} already, and a mixed precision is made from fp32. "
            "Name the model that it was made from."
        )


def check_mixes(model: Model, name: str, precision: str) -> None:
    check_in_fp32(model)

    def able(runner: type[Runner] | None) -> bool:
        return (
            runner is not None
            and precision in runner.mixes
            and runner.takes(model.graph)
            and not runner.runs_as_stored(model.graph)
        )

    if not able(runner_class(name, model.graph)):
        others = [
            f"{other}:{precision}"
            for other in registry.entries("runners")
            if able(_if_installed(other, model.graph))
        ]
        advice = f"Try --on {' or '.join(others)}." if others else "Name the model that it was made from."
        raise SamesightError(f"the {name} runner cannot mix {precision} with fp32 in {model.name}. {advice}")


def asks_for_fp32(on: str) -> bool:
    return _parsed(on)[1] == "fp32"


def named_target(on: str, device: str | None, threads: int | None, graph: Graph | None = None) -> Target:
    """RUNNER[:PRECISION], on the given device or else on a GPU if the runner can use one."""
    name, asked = _parsed(on)
    runner = runner_class(name, graph)
    default = runner.default_precision(graph) if graph else runner.precisions[0]
    precision = asked or default
    if graph and runner.runs_as_stored(graph) and precision != default:
        raise SamesightError(
            f"--on {on}: this file is in {default}, and runs as it is. Make another with `samesight convert`."
        )
    if precision not in (default, *runner.precisions):
        raise SamesightError(
            f"--on {on}: the {name} runner does not make {precision} of this model. "
            "Quantise it with `samesight convert`, and name that file with --against."
        )
    own = runner.own_device(device)
    options = [own] if own else _devices(device)
    # A runner that needs a GPU says itself what is missing.
    if not own and "cuda" not in runner.devices:
        if "cpu" not in options:
            raise SamesightError(f"the {name} runner does not run on CUDA. Use --device cpu.")
        options = ["cpu"]
    *preferred, last = options
    for option in preferred:
        try:
            runner.check(option, precision)
            return Target(name, precision, option, _threads(threads))
        except SamesightError as error:
            _log.info("Trying %s on the %s, since %s", name, last.upper(), error)
    runner.check(last, precision)
    return Target(name, precision, last, _threads(threads))


def fastest_target(graph: Graph, device: str | None, threads: int | None, is_port: bool = False) -> Target:
    """Never at a precision that the hardware emulates. A port is judged as it is, on its own runner if that is here."""
    if graph.built_for:
        return named_target(graph.built_for[0], device or graph.built_for[1], threads, graph)
    own = runner_class(graph.own_runner, graph)
    settled = own.runs_as_stored(graph) or (is_port and _can_run(own, "cpu", "fp32"))
    for option in () if settled else _devices(device):
        for choice in graph.fastest_first(option.partition(":")[0]):
            name, precision = choice.split(":")
            runner = _if_installed(name, graph)
            if (
                runner
                and runner.takes(graph)
                and runner.can_build(graph)
                and not (is_port and precision != "fp32")
                and _can_run(runner, option, precision)
            ):
                return Target(name, precision, option, _threads(threads))
    return named_target(graph.own_runner, device, threads, graph)


def reference_target(graph: Graph, candidate: Target) -> Target:
    """fp32 on the graph's own framework, on the candidate's device if it can, so that the speed-up is fair."""
    own, device = runner_class(graph.own_runner, graph), candidate.device
    if graph.own_runner != candidate.runner:
        usable = device.startswith("cuda") and _can_run(own, device, "fp32") is not None
        device = device if usable else own.own_device(None) or "cpu"
    return named_target(graph.own_runner, device, candidate.threads, graph)


def second_target(graph: Graph, first: Target) -> Target | None:
    """Another runtime that runs the graph as it is, if this machine has one."""
    for choice in (f"{graph.own_runner}:fp32", *graph.fastest_first("cpu")):
        name, precision = choice.split(":")
        runner = _if_installed(name, graph) if name != first.runner and precision == "fp32" else None
        if runner and runner.takes(graph) and _can_run(runner, "cpu", precision):
            return replace(first, runner=name, precision=precision, device="cpu", streams=1)
    return None


def with_streams(target: Target, streams: int | None, images: int, graph: Graph | None = None) -> Target:
    """Threads that share one image wait for each other after every layer, so many images go faster side by side."""
    able = runner_class(target.runner, graph).has_streams
    if streams is None:
        streams = min(
            target.threads, max(2, target.threads // _THREADS_PER_STREAM), images // _IMAGES_PER_STREAM
        )
        return replace(target, streams=max(streams, 1) if able else 1)
    if not 1 <= streams <= target.threads:
        raise SamesightError(f"--streams is {streams}. Give a number from 1 to the {target.threads} threads.")
    if streams > 1 and not able:
        raise SamesightError(f"the {target.runner} runner takes one image at a time. Leave out --streams.")
    return replace(target, streams=streams)


def with_batch(target: Target, batch: int | None, model: Model) -> Target:
    fixed = model.graph.batch
    if batch is not None and not 1 <= batch <= _LARGEST_BATCH:
        raise SamesightError(f"--batch is {batch}. Give a number from 1 to {_LARGEST_BATCH}.")
    if (batch or 1) > 1 and not runner_class(target.runner, model.graph).has_batches:
        raise SamesightError(f"the {target.runner} runner takes one image at a time. Leave out --batch.")
    if fixed and batch not in (None, fixed):
        raise SamesightError(
            f"{model.name} takes a batch of {fixed} only. Leave out --batch, or export it with a batch of {batch}."
        )
    return replace(target, batch=batch or 1)


def check_fit(model: Model, target: Target) -> None:
    if model.lacks_size:
        raise SamesightError(
            f"{model.name} does not say what size it takes. Give --size, or --resize none if any will do."
        )
    if not runner_class(target.runner, model.graph).takes(model.graph):
        runners = {name: _if_installed(name, model.graph) for name in registry.entries("runners")}
        able = [name for name, runner in runners.items() if runner and runner.takes(model.graph)]
        raise SamesightError(
            f"the {target.runner} runner cannot run {model.name}: {runner_class(target.runner).limits}. "
            f"Try --on {' or '.join(able)}."
        )


def _if_installed(name: str, graph: Graph) -> type[Runner] | None:
    """A Bazel target has only the backends that it depends on."""
    try:
        return runner_class(name, graph)
    except SamesightError:
        return None


def _can_run(runner: type[Runner], device: str, precision: str) -> bool | None:
    """True if natively, False if emulated, and None if not at all."""
    try:
        return runner.check(device, precision) if device.partition(":")[0] in runner.devices else None
    except SamesightError:
        return None


def _devices(device: str | None) -> list[str]:
    if device is None:
        return ["cuda:0", "cpu"] if hardware.gpu_names() else ["cpu"]
    found = re.fullmatch(r"cpu|(?:cuda|gpu)(?::(\d{1,4}))?", str(device).strip().lower())
    if not found:
        raise SamesightError(
            f"unknown device {device!r}. Give cpu, cuda or cuda:N, or usb:N or pci:N with --on edgetpu."
        )
    if found[0] == "cpu":
        return ["cpu"]
    index, count = int(found[1] or 0), len(hardware.gpu_names())
    if index >= count:
        raise SamesightError(
            f"--device {device} is missing: the driver shows {count} GPUs. Check nvidia-smi, or use --device cpu."
        )
    return [f"cuda:{index}"]


def _threads(threads: int | None) -> int:
    if threads is not None and not 1 <= threads <= _MOST_THREADS:
        raise SamesightError(f"--threads is {threads}. Give a number from 1 to {_MOST_THREADS}.")
    return threads or hardware.default_threads()
