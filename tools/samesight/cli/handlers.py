"""What each command prints and returns, around the function that does its work."""

import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import samesight
from samesight.base import streams
from samesight.base.errors import SamesightError, brief
from samesight.base.files import check_writable, is_stream
from samesight.base.programs import names_program
from samesight.base.urls import is_url, without_secrets
from samesight.core.ids import IMAGE_SUFFIXES
from samesight.core.results import Results
from samesight.core.task import task_of
from samesight.core.verdict import Verdict
from samesight.core.words import count_of, duration, printable
from samesight.inputs.images import Images
from samesight.inputs.sources import find_anywhere
from samesight.models.overrides import taken_from_images
from samesight.reports.writing import leave_for_bazel, write_bench_reports, write_reports

Options = dict[str, Any]
_REPORTS = ("json", "junit", "html", "markdown")


def _say(text: object, outputs: Iterable[str] = ()) -> None:
    """Print, whatever the terminal's encoding. A reader such as `head` may leave without changing the status.

    Where one of `outputs` is standard output, as in `--json /dev/stdout | jq`, this goes to standard error.
    """
    stream = sys.stderr if any(map(_is_stdout, outputs)) else sys.stdout
    encoding = stream.encoding or "utf-8"
    text = "\n".join(map(printable, str(text).split("\n")))
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError as error:
        streams.silence(stream)
        if not isinstance(error, BrokenPipeError):
            raise SamesightError(
                f"cannot write to standard output: {brief(error)}. Free some space."
            ) from error


def with_overrides(options: Options) -> Options:
    """A Detectron2 config's KEY VALUE pairs go from among the images to the model. A program has none."""
    if "model" not in options or names_program(options["model"]):
        return options
    model, images = taken_from_images(options["model"], options["images"])
    if not images and options["images"] and "out" not in options:
        raise SamesightError("there are overrides and no IMAGES. Name those too.")
    return options | {"model": model, "images": images}


def _is_stdout(name: str) -> bool:
    return is_stream(Path(name)) and os.path.realpath(name) == os.path.realpath("/dev/stdout")


def _outputs(options: Options, *flags: str, urls: Collection[str] = ()) -> dict[str, Any]:
    """Take the output files out of the options, and refuse bad ones before the work."""
    outputs = {flag: options.pop(flag) for flag in flags if flag in options}
    inputs = (
        "reference",
        "candidate",
        "model",
        "against",
        "weights",
        "config",
        "labels",
        "plan",
        "annotations",
        "baseline",
    )
    taken = {os.path.realpath(options[key]): f"the {key}" for key in inputs if key in options}
    for key, name in outputs.items():
        flag = key.replace("_", "-")
        if not is_url(name):
            check_writable(Path(name))
        elif key not in urls:
            raise SamesightError(f"--{flag} {without_secrets(name)} is a URL. Name a file on this machine.")
        # As when a shell expands `--out photos/*`.
        if Path(name).suffix.lower() in IMAGE_SUFFIXES:
            raise SamesightError(f"--{flag} would write to an image, {name}. Choose another name.")
        other = taken.setdefault(os.path.realpath(name), f"--{flag}")
        if other != f"--{flag}" and not is_stream(Path(name)):
            raise SamesightError(f"--{flag} would overwrite {other}, {name}. Choose another name.")
    return outputs


def _conclude(verdict: Verdict, reports: dict[str, Any], images: Images | None = None) -> int:
    _say(verdict, reports.values())
    write_reports(verdict, **reports, images=images)
    leave_for_bazel(verdict, whole_test=True)
    return verdict.exit_status


def _found(images: list[str] | None) -> list[str] | None:
    """A wrong path is refused before the work."""
    return images if images and find_anywhere(images) else None


def _compare(options: Options) -> int:
    reports = _outputs(options, *_REPORTS)
    images = _found(options.pop("images", None))
    return _conclude(samesight.compare(**options), reports, images)


def _check(options: Options) -> int:
    from samesight.datasets.journal import kept_until_done

    reports = _outputs(options, *_REPORTS)
    pairs = [entry.partition("=") for entry in options.pop("against_set", [])]
    for key, equals, _ in pairs:
        if not equals:
            raise SamesightError(f"--against-set {key} has no value. Write it like channels=bgr.")
    # The page finds local images by the paths in the results.
    images = options["images"] if any(map(is_url, options["images"])) else None
    with kept_until_done():
        verdict = samesight.check(**options, against_set={key: value for key, _, value in pairs})
        return _conclude(verdict, reports, images)


def _explain(options: Options) -> int:
    from samesight.commands.explain import are_results

    first, [second, *more] = options["model"], options["images"]
    photographs = options.pop("photographs", None)
    if not are_results(first, second):
        if photographs:
            raise SamesightError("--images is for result files. Name a model's images after it.")
        return _check({"layers": True} | options)
    if more:
        raise SamesightError(f"explain takes two result files, and {more[0]} is a third. Leave it out.")
    del options["model"], options["images"]
    options |= {"reference": first, "candidate": second}
    reports = _outputs(options, *_REPORTS)
    images = _found(photographs)
    verdict = samesight.explain(options.pop("reference"), options.pop("candidate"), **options)
    return _conclude(verdict, reports, images)


def _run(options: Options) -> int:
    out = _outputs(options, "out", urls=["out"]).get("out")
    results = samesight.run(**options, out=out)
    assert results.timing is not None
    for line in () if out else _listing(results):
        _say(printable(line))
    lines = list(results.notes)
    pace = duration(1 / results.timing.images_per_s)
    lines.append(
        f"{results.name} ({results.device}): {count_of(len(results.by_image), 'image')}, {pace} each."
    )
    lines += [f"Wrote {results.kind} to {out}."] if out else []
    _say("\n".join(map(printable, lines)), [out] if out else [])
    for message in results.failures.values():
        print(f"samesight: {printable(message)}", file=sys.stderr)
    return 2 if results.failures else 0


def _listing(results: Results) -> Iterator[str]:
    for key, result in results.by_image.items():
        yield f"{key}: {task_of(result.kind).describe(result, results.labels)}"


def _repair(options: Options) -> int:
    outputs = _outputs(options, "out", "html", "markdown")
    outcome = samesight.repair(**options, out=outputs.get("out"))
    _say(outcome, outputs.values())
    write_reports(outcome, html=outputs.get("html"), markdown=outputs.get("markdown"))
    return outcome.exit_status


def _bench(options: Options) -> int:
    reports = _outputs(options, *_REPORTS, "save_baseline")
    benchmark = samesight.bench(**options, save_baseline=reports.pop("save_baseline", None))
    _say(benchmark, reports.values())
    verdicts = benchmark.verdicts
    write_bench_reports(benchmark.as_document(), verdicts, **reports)
    leave_for_bazel(*verdicts.values(), whole_test=True)
    return benchmark.exit_status


def _demo(options: Options) -> int:
    from samesight.commands.demo import TITLES

    html = _outputs(options, "html")["html"]
    verdicts = samesight.demo(**options, html=html)
    for title, verdict in zip(TITLES, verdicts, strict=True):
        _say(f"\n{title}:\n{verdict}")
    ending = (
        "Both verdicts are the expected ones."
        if verdicts.as_expected
        else "These are NOT the expected verdicts."
    )
    _say(f"\n{ending} The report is {html}")
    return 0 if verdicts.as_expected else 1


def _convert(options: Options) -> int:
    out = _outputs(options, "out")["out"]
    _say("\n".join([*samesight.convert(**options, out=out), f"Wrote {out}."]), [out])
    return 0


def _doctor(options: Options) -> int:
    _say(samesight.doctor())
    return 0


HANDLERS: dict[str, Callable[[Options], int]] = {
    "demo": _demo,
    "run": _run,
    "check": _check,
    "compare": _compare,
    "explain": _explain,
    "repair": _repair,
    "bench": _bench,
    "convert": _convert,
    "doctor": _doctor,
}
