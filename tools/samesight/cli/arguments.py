"""The command line. Each flag is the keyword argument of the same name."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import fields
from functools import partial
from typing import Any, NoReturn

from samesight import __version__
from samesight.base import registry
from samesight.cli.examples import EXAMPLES
from samesight.inputs.settings import Settings

_EXIT_STATUS = "Exit status: 0 same, 1 different, 2 could not tell."
_ON = (
    f"one of {', '.join(registry.own_names('runners'))}, with :fp32 (the default), :bf16, :fp16 or :int8; "
    "without it, the fastest, or a port's own"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


class _Command(_Parser):
    """Its help gives examples, and lists the flags that those use before the others."""

    def __init__(self, *, examples: Sequence[str], **options: Any) -> None:
        options["description"] += "\n\nexamples:" + "".join(f"\n  samesight {line}" for line in examples)
        super().__init__(**options, add_help=False, formatter_class=argparse.RawDescriptionHelpFormatter)
        self._common_flags = {word for line in examples for word in line.split()}
        self._common = self.add_argument_group("common options")
        self._others = self.add_argument_group("other options")

    def add_argument(self, *names: str, **options: Any) -> argparse.Action:
        if not names[0].startswith("-"):
            return super().add_argument(*names, **options)
        group = self._common if names[-1] in self._common_flags else self._others
        return group.add_argument(*names, **options)

    def shorten_usage(self) -> None:
        words = (
            {"+": "{}...", "*": "[{}...]"}.get(str(action.nargs), "{}").format(action.metavar)
            for action in self._actions
            if not action.option_strings
        )
        self.usage = self.usage or " ".join(["%(prog)s", *words, "[options]"])


def parse(argv: Sequence[str] | None) -> dict[str, Any]:
    """The options that were given. One that was left out is absent, so the function's default holds."""
    parser = _Parser(
        prog="samesight",
        description="Run a vision model on the accelerator you have, and show that it still sees the same things.",
        epilog=f"example:\n  samesight {EXAMPLES['check'][0]}\n\n{_EXIT_STATUS}\n"
        "`samesight COMMAND --help` has more examples, and docs/guides has a guide for each job.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"samesight {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True, parser_class=_Command)
    for name, (about, *groups) in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=about,
            description=about,
            examples=EXAMPLES[name],
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )
        for add in groups:
            add(command)
        command.add_argument("-q", "--quiet", action="store_true", default=False, help="show no progress")
        command.add_argument("-h", "--help", action="help", help="show this help")
        command.shorten_usage()
    words = list(sys.argv[1:] if argv is None else argv)
    if words and words[0] in _COMMANDS:
        # Subparsers cannot take images after a flag.
        return vars(commands.choices[words[0]].parse_intermixed_args(words[1:])) | {"command": words[0]}
    return vars(parser.parse_args(words))


def _model(parser: argparse.ArgumentParser, images: str = "+", takes_programs: bool = True) -> None:
    programs = 'ultralytics:best.pt, predict:app.py:detect, "cmd:./app {images} {out}" or "cmd:./app {image}"'
    parser.add_argument(
        "model",
        metavar="MODEL",
        help="a model's file, a Hugging Face id or folder, file.py:function, or a Detectron2 config or zoo name"
        + f"; or a program: {programs}" * takes_programs,
    )
    parser.add_argument(
        "images",
        metavar="IMAGES",
        nargs=images,
        default=[],
        help="files, folders and globs; then, for a Detectron2 config, any overrides as KEY VALUE",
    )
    parser.add_argument(
        "--weights",
        metavar="FILE",
        help="the checkpoint for file.py:function, a Detectron2 config or a .prototxt",
    )
    group = parser.add_argument_group(
        "preprocessing and decoding, where the model's file does not state them"
    )
    group.add_argument("--config", metavar="FILE", help="a TOML file with any of the keys below")
    for entry in fields(Settings):
        flag = "--" + entry.name.replace("_", "-")
        group.add_argument(flag, metavar=entry.metadata["metavar"], help=entry.metadata["help"])


def _streams(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--streams",
        type=int,
        metavar="N",
        help="how many images openvino, litert or compiled ONNX runs at once",
    )
    parser.add_argument("--batch", type=int, metavar="N", help="how many images are in one input")


def _timeout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="the limit for one call of a cmd: side (120, and 10 for each image)",
    )


def _ray(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ray", metavar="ADDRESS", help="spread the images over a Ray cluster: HOST:PORT, auto or local"
    )


def _runner(parser: argparse.ArgumentParser, **on: Any) -> None:
    on = {"metavar": "RUNNER[:PRECISION]", "help": _ON} | on
    parser.add_argument("--on", **on)
    parser.add_argument(
        "--device", help="cpu, cuda, cuda:N, usb:N or pci:N; by default a GPU, if one will do"
    )
    parser.add_argument("--threads", type=int, metavar="N", help="CPU threads; by default one for each core")


def _min_score(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--min-score", type=float, metavar="X", help="the score from which a detection counts (0.5)"
    )


def _max_loss(parser: argparse.ArgumentParser, default: int) -> None:
    parser.add_argument(
        "--max-loss",
        type=float,
        metavar="PERCENT",
        help=f"how much of the reference's accuracy may be lost ({default})",
    )


def _verdict(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXIT_STATUS
    _min_score(parser)
    _max_loss(parser, 10)
    parser.add_argument(
        "--precision",
        metavar="NAME",
        help="accept the rounding of fp32, fp16, bf16 or int8; by default it is measured, or the results show it",
    )
    parser.add_argument("--boxes-only", action="store_true", help="do not compare masks or keypoints")
    parser.add_argument(
        "--annotations", metavar="FILE", help="COCO annotations, to measure both sides' AP and so the loss"
    )
    parser.add_argument(
        "--accept",
        action="append",
        metavar="CAUSE",
        help="take this known difference out, and judge what remains; may be repeated",
    )


def _causes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--causes",
        action=argparse.BooleanOptionalAction,
        help="look for the causes of a difference (the default)",
    )


def _pages(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--html", metavar="FILE", help="write a page with pictures and plots, as one file")
    parser.add_argument(
        "--markdown", metavar="FILE", help="write the summary for a pull request or $GITHUB_STEP_SUMMARY"
    )


def _reports(parser: argparse.ArgumentParser) -> None:
    _pages(parser)
    for flag, kind in (("--json", "JSON"), ("--junit", "JUnit")):
        parser.add_argument(flag, metavar="FILE", help=f"write the {kind} report")


def _demo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--html", metavar="FILE", default="samesight-demo.html", help="the report (%(default)s)"
    )
    parser.add_argument("--model", metavar="FOLDER", help="a local copy of facebook/detr-resnet-50")


def _run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        metavar="FILE",
        help="write the results to this file or URL, gzipped if it ends in .gz; without it, they are listed",
    )


def _check(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--against",
        metavar="PORT",
        help="what to compare with MODEL: its export, a program that runs it, or that program's results",
    )
    parser.add_argument(
        "--against-set",
        metavar="KEY=VALUE",
        action="append",
        help="a setting for the port alone, such as channels=bgr, or its weights=FILE",
    )
    parser.add_argument(
        "--fresh", action="store_true", help="run the reference again, and ignore its cached results"
    )


def _compare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "reference",
        metavar="REFERENCE",
        help="results from `samesight run`, COCO results, or a folder of YOLO's .txt files",
    )
    parser.add_argument("candidate", metavar="CANDIDATE", help="the port's results, in any such format")
    parser.add_argument("--labels", metavar="FILE", help="the class names")
    parser.add_argument(
        "--images", metavar="PATH", action="append", help="the photographs, for the HTML report"
    )


def _explain(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL IMAGES... [options]\n       %(prog)s REFERENCE CANDIDATE [options]"
    _model(parser)
    parser.add_argument(
        "--images",
        dest="photographs",
        metavar="PATH",
        action="append",
        help="with result files, the photographs for the HTML report",
    )
    parser.add_argument(
        "--layers",
        action=argparse.BooleanOptionalAction,
        help="with a model, look for the first layer that differs (the default)",
    )
    parser.add_argument(
        "--save", metavar="FOLDER", help="write that subgraph, its input and a test that fails on it"
    )


def _repair(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 the new model is the same, 1 it is not, 2 could not tell."
    _runner(parser, metavar="RUNNER:PRECISION", help="a runner with :fp16, :bf16 or :int8", required=True)
    parser.add_argument(
        "--out", metavar="FILE", help="the model (.onnx, or for int8 .xml or .tflite), or only a plan (.json)"
    )
    parser.add_argument(
        "--points", metavar="FOLDER", help="keep an int8 file for each mixed precision, to choose another"
    )
    parser.add_argument("--against", metavar="FILE", help="an int8 .onnx of MODEL, to fix if that is enough")
    parser.add_argument(
        "--integers-only",
        action="store_true",
        help="a .tflite file for a chip without float: 8-bit activations, or else 16",
    )
    parser.add_argument("--budget", type=float, metavar="SECONDS", help="the time for the search (1200)")
    _max_loss(parser, 2)
    parser.add_argument("--boxes-only", action="store_true", help="do not compare masks or keypoints")


def _bench(parser: argparse.ArgumentParser) -> None:
    _model(parser, images="*")
    _streams(parser)
    _runner(parser, action="extend", nargs="+")
    parser.add_argument(
        "--against", metavar="PROGRAM", help="time this program beside MODEL, in place of runners"
    )
    parser.add_argument("--runs", type=int, metavar="N", help="the least number of timed runs (20)")
    parser.add_argument("--save-baseline", metavar="FILE", help="save the times, to compare later ones with")
    parser.add_argument("--baseline", metavar="FILE", help="fail if a runner is slower than in this file")
    parser.add_argument(
        "--max-slowdown", type=float, metavar="PERCENT", help="what is accepted beyond the noise (5)"
    )


def _convert(parser: argparse.ArgumentParser) -> None:
    _model(parser, images="*", takes_programs=False)
    parser.add_argument("--out", metavar="FILE", required=True, help="an .onnx, .engine or .tflite file")
    parser.add_argument(
        "--precision", metavar="NAME", help="fp32 (the default), fp16, bf16, or int8 calibrated on IMAGES"
    )
    parser.add_argument("--device", help="cuda:N, the GPU that an engine or an int8 .onnx is for")
    parser.add_argument(
        "--batch-size", type=int, metavar="N", help="the largest batch that an engine takes (1)"
    )


_COMMANDS: dict[str, tuple[Any, ...]] = {
    "demo": ("check a sound port of DETR, and an app with a fault", _demo, _runner),
    "run": ("run a model and record what it sees", _model, _streams, _runner, _ray, _timeout, _run),
    "check": (
        "compare a model with its export, or with itself on another runtime",
        _model,
        _streams,
        _runner,
        _ray,
        _timeout,
        _check,
        _verdict,
        _causes,
        _reports,
    ),
    "compare": ("compare two result files", _compare, _verdict, _causes, _reports),
    "explain": (
        "say why a port differs, from a model and images or from two result files",
        _explain,
        _streams,
        _runner,
        _ray,
        _timeout,
        _check,
        _verdict,
        _reports,
    ),
    "repair": (
        "make an int8, fp16 or bf16 model that keeps its accuracy",
        partial(_model, takes_programs=False),
        _repair,
        _min_score,
        _pages,
    ),
    "bench": ("time runners, and check each one's results", _bench, _timeout, _min_score, _reports),
    "convert": ("write a model in the format that a device wants", _convert),
    "doctor": ("list devices, runners and precisions, and what to install",),
}
