"""The command as a shell sees it, when its work crashes or is stopped."""

import fcntl
import os
import pty
import signal
import subprocess
import sys
import termios

import pytest

PROGRAM = """
import ctypes, os, signal, sys, time
import samesight
from samesight.cli import main

def wait():
    try:
        print(os.getpid(), flush=True)
        time.sleep(60)
    finally:
        time.sleep(0.2)
        print("cleaned up", flush=True)

deed = sys.argv.pop(1)
sys.modules["samesight.cli.handlers"] = handlers = type(sys)("handlers")
# Python 3.13 ends by SIGINT once an interrupt has passed through the `eval` of a string.
handlers.HANDLERS = {"check": lambda options: eval(compile(deed, "<string>", "eval"))}
handlers.with_overrides = lambda options: options
sys.exit(main())
"""


def start(deed, debug="", **options):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "SAMESIGHT_DEBUG": debug}
    command = [
        sys.executable,
        "-B",
        "-c",
        PROGRAM,
        deed,
        "check",
        "a.onnx",
        "photos",
        "--against",
        "b.tflite",
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=environment, text=True, **pipes, **options)


@pytest.mark.parametrize(
    ("deed", "ending"),
    [
        ("ctypes.string_at(8)", "crashed with SIGSEGV"),
        ("os.abort()", "crashed with SIGABRT"),
        ("signal.raise_signal(signal.SIGKILL)", "was killed, most likely for lack of memory"),
        ("ctypes.CDLL(None).exit(1)", "ended with status 1 before it was done"),
        ("sys.exit(0)", "ended with status 0 before it was done"),
    ],
)
def test_an_end_that_is_no_verdict_is_one_error(deed, ending):
    process = start(deed)
    _, said = process.communicate()
    assert (process.returncode, said.count("\n")) == (2, 1)
    assert said.startswith(f"samesight: the work on a.onnx and b.tflite {ending}.")


def test_the_file_at_hand_is_named_and_debugging_shows_where():
    process = start("(at := samesight.base.crashes.working_on('b.tflite')).__enter__() or os.abort()", "1")
    _, said = process.communicate()
    assert "line 1 in <module>" in said
    assert "the work on b.tflite crashed" in said


def test_the_work_has_the_streams_and_its_status_outlasts_a_crash_at_exit():
    deed = "__import__('atexit').register(os.abort) and print(input().upper(), flush=True) or 1"
    process = start(deed, stdin=subprocess.PIPE)
    assert (*process.communicate("cat\n"), process.returncode) == ("CAT\n", "", 1)


@pytest.mark.parametrize(
    ("send", "number", "status", "last"),
    [
        (os.kill, signal.SIGINT, 130, "cleaned up\n"),
        (os.killpg, signal.SIGINT, 130, "cleaned up\n"),
        (os.kill, signal.SIGTERM, -signal.SIGTERM, ""),
        (os.kill, signal.SIGKILL, -signal.SIGKILL, ""),
    ],
)
def test_a_signal_stops_the_work_once_and_leaves_no_process(send, number, status, last):
    process = start(
        "wait()", start_new_session=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    worker = int(process.stdout.readline())
    assert worker != process.pid
    send(process.pid, number)
    # The pipes close only when both processes have ended.
    assert (*process.communicate(timeout=20), process.returncode) == (last, "", status)


def test_ctrl_c_at_a_terminal():
    keyboard, terminal = pty.openpty()

    def take_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        fcntl.ioctl(0, termios.TIOCSCTTY)

    process = start("wait()", stdin=terminal, start_new_session=True, preexec_fn=take_terminal)
    process.stdout.readline()
    os.write(keyboard, b"\x03")
    assert (*process.communicate(timeout=20), process.returncode) == ("cleaned up\n", "", 130)
    os.close(keyboard)
    os.close(terminal)
