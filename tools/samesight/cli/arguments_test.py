import inspect
import re
import shlex
from dataclasses import fields

import pytest

import samesight
from samesight.cli.arguments import parse
from samesight.cli.examples import EXAMPLES
from samesight.inputs.settings import Settings

COMMANDS = ("demo", "run", "check", "compare", "explain", "repair", "bench", "convert", "doctor")
FOR_THE_SHELL = {"help", "quiet", "json", "junit", "html", "markdown", "images"}


def help_text(capsys, *words):
    with pytest.raises(SystemExit, match=r"^0$"):
        parse([*words, "--help"])
    return capsys.readouterr().out


def test_help_lists_the_commands_and_the_statuses(capsys):
    text = help_text(capsys)
    assert tuple(re.findall(r"(?m)^    (\w+)", text)) == COMMANDS
    assert "0 same, 1 different, 2 could not tell" in text


@pytest.mark.parametrize("command", COMMANDS[:-1])
def test_each_flag_is_a_keyword_of_the_command_s_function(capsys, command):
    flags = {flag.replace("-", "_") for flag in re.findall(r"(?m)^  --([\w-]+)", help_text(capsys, command))}
    keywords = set(inspect.signature(getattr(samesight, command)).parameters)
    if command == "explain":
        keywords = set(inspect.signature(samesight.check).parameters)
    if "settings" in keywords:
        keywords |= {field.name for field in fields(Settings)}
    assert flags
    assert flags - FOR_THE_SHELL <= keywords


@pytest.mark.parametrize("command", COMMANDS)
def test_help_starts_with_examples_that_parse_and_then_their_flags(capsys, command):
    opening, _, rest = help_text(capsys, command).partition("other options:")
    examples = re.findall(r"(?m)^  samesight (.*)", opening)
    assert examples == EXAMPLES[command]
    assert {parse(shlex.split(line))["command"] for line in examples} == {command}
    assert set(re.findall(r"(?m)^  (--[\w-]+)", opening)) == set(re.findall(r"--[\w-]+", " ".join(examples)))
    assert (len(opening.splitlines()) < 40, "--quiet" in rest) == (True, True)


def test_images_may_follow_flags_and_absent_flags_stay_absent():
    assert parse(["run", "m.onnx", "a.png", "--on", "torch", "b.png"]) == {
        "command": "run",
        "model": "m.onnx",
        "images": ["a.png", "b.png"],
        "on": "torch",
        "quiet": False,
    }


@pytest.mark.parametrize("runners", ["--on torch openvino:bf16", "--on torch --on openvino:bf16"])
def test_bench_takes_several_runners(runners):
    assert parse(["bench", "m.onnx", *runners.split()])["on"] == ["torch", "openvino:bf16"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "COMMAND"),
        ("compair", "'compair'"),
        ("compare a.json", "CANDIDATE"),
        ("run m.onnx", "IMAGES"),
        ("compare a b --htm r", "--htm"),
        ("compare a b --min-score 0,5", "'0,5'"),
    ],
)
def test_a_mistyped_line_gives_one_message(capsys, line, cause):
    with pytest.raises(SystemExit, match=r"^2$"):
        parse(line.split())
    [message] = capsys.readouterr().err.splitlines()
    assert cause in message
    assert message.endswith("--help.")
