"""OpenSSH's client against its server on loopback, and a stand-in for adb. The board is a folder of this machine."""

import os
import shlex
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

import samesight
from samesight import SamesightError
from samesight.gate.recording import Recording
from samesight.sides.programs import boards, command
from samesight.sides.programs.naming import program_of
from samesight.sides.subject import Subject
from samesight.testing.toy_programs import (
    ODD_NAMES,
    PYTHON,
    enter_project,
    have_ended,
    oddly_named,
    script,
    shift_app,
    soon,
)

# As `adb shell` does with a command: it joins the words for a shell in a session of its own, and relays the streams.
ADB = """
import os, subprocess, sys, threading
assert sys.argv[1:4] == ["-s", "phone", "shell"]
if os.path.exists("unplugged"):
    sys.exit("adb: device 'phone' not found")
open("adb.pid", "w").write(str(os.getpid()))
pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
shell = subprocess.Popen(["sh", "-c", " ".join(sys.argv[4:])], cwd="/", start_new_session=True, **pipes)

def relay(source, sink):
    while data := os.read(source, 65536):
        while data:
            data = data[os.write(sink, data):]
    os.close(sink)

ends = [(0, shell.stdin.fileno()), (shell.stdout.fileno(), 1), (shell.stderr.fileno(), 2)]
threads = [threading.Thread(target=relay, args=pair, daemon=True) for pair in ends]
[thread.start() for thread in threads], [thread.join() for thread in threads[1:]]
os._exit(shell.wait())
"""


class Board(NamedTuple):
    start: str
    """Of a command that runs in the project's folder."""
    cut: object
    """Ends the connections that are open. No new one is made while there is a file named unplugged."""


@pytest.fixture
def ssh(sshd, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (home / ".bashrc").write_text("echo Welcome to the board")
    (home / "known").write_text(f"[127.0.0.1]:{port} {(home / 'host.pub').read_text()}")
    (home / "server").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {home}/host\nAuthorizedKeysFile {home}/user.pub\nPidFile none\n"
        f"StrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nSetEnv HOME={home}\n"
        # The quickest.
        "KexAlgorithms curve25519-sha256\n"
    )
    (home / "client").write_text(
        f'Match exec "test -e {tmp_path}/unplugged"\nProxyCommand false\n'
        f"Host board\nHostName 127.0.0.1\nIdentityFile {home}/user\nIdentityAgent none\n"
        f"UserKnownHostsFile {home}/known\n"
    )
    if os.geteuid() == 0:
        # The server needs it then, and its service makes it.
        Path("/run/sshd").mkdir(exist_ok=True)
    with (
        (home / "log").open("w") as log,
        subprocess.Popen([sshd, "-Def", home / "server"], stderr=log) as server,
    ):

        def cut():
            for session in psutil.Process(server.pid).children(recursive=True):
                with suppress(psutil.Error):
                    if session.name().startswith("sshd"):
                        session.kill()

        try:
            soon(lambda: "listening" in (home / "log").read_text() or server.poll() is not None)
            assert server.poll() is None, (home / "log").read_text()
            yield Board(f"cmd:ssh -F {home}/client board -p{port}", cut)
        finally:
            server.terminate()


@pytest.fixture
def adb(tmp_path):
    (tmp_path / "adb.py").write_text(ADB)
    (tmp_path / "adb").write_text(f'#!/bin/sh\nexec {PYTHON} -S {tmp_path}/adb.py "$@"')
    (tmp_path / "adb").chmod(0o755)
    return Board("cmd:./adb -s phone shell", lambda: os.kill(int(Path("adb.pid").read_text()), 9))


@pytest.fixture(params=["ssh", "adb"])
def board(request, tmp_path, monkeypatch):
    enter_project(tmp_path, monkeypatch)
    monkeypatch.setenv("SAMESIGHT_BOARD_FOLDER", str(tmp_path / "the board"))
    monkeypatch.setattr(boards, "PAUSES_S", (0, 0))
    own = request.getfixturevalue(request.param)
    Path("python").write_text(
        f'#!/bin/sh\nPYTHONPATH=$PYTHONPATH:{shlex.quote(os.environ["PYTHONPATH"])} exec {PYTHON} "$@"'
    )
    Path("python").chmod(0o755)
    return own._replace(start=f"{own.start} cd {tmp_path} &&")


@pytest.fixture
def sent(monkeypatch):
    """How many images each call has taken to the board."""
    counts, packed = [], boards._packed

    def counting(path, files, script):
        counts.append(sum(not name.startswith("hooks/") for name in files))
        return packed(path, files, script)

    monkeypatch.setattr(boards, "_packed", counting)
    return counts


def check(against, images="photos", **options):
    return samesight.check("model.onnx", images, against=against, **options)


def own_script(body):
    script(body)
    return "./python run.py"


def test_the_tensors_of_a_program_there_come_back(board):
    body = "import numpy, onnxruntime\nonnxruntime.InferenceSession('model.onnx').run(None, {'x': IMAGE})\nprint([])"
    named = own_script(body.replace("IMAGE", "numpy.ones((1, 3, 64, 64), 'f')"))
    with program_of(f"{board.start} {named} {{image}}") as program:
        [call] = program.watched(Path("photos/0.png"))[1]
    assert (call.inputs["x"].sum(), list(call.outputs)) == (3 * 64 * 64, ["boxes", "labels", "scores"])


def test_images_go_there_once_and_results_come_back(board, sent):
    named = f"{board.start} ./python app.py {{images}} {{out}}"
    assert check(named).same
    shift_app(3)
    assert [cause.id for cause in check(named).causes] == ["box_shift"]
    # The third call looks for its tensors.
    assert sent == [4, 0, 0]
    assert soon(lambda: not os.listdir("the board/calls"))  # noqa: PTH208


@pytest.mark.parametrize("rest", ["{images} {out}", "{image}", "\"'{image}' | cat\""])
def test_file_names_stay_text(board, rest):
    images = sorted(Path(oddly_named()).iterdir())[: len(ODD_NAMES) if "images" in rest else 4]
    results = samesight.run(f"{board.start} ./python app.py {rest}", images)
    assert samesight.compare(samesight.run("model.onnx", images), results).same
    assert not list(Path().rglob("marked"))


def test_a_folder_of_results_comes_back_and_a_full_board_is_cleared(board, monkeypatch):
    monkeypatch.setattr(command, "MOST_IN_A_CALL", 2)
    monkeypatch.setattr(boards, "MOST_KEPT_BYTES", 1)
    texts = own_script(
        "for x in Path(sys.argv[1]).iterdir(): Path(sys.argv[2], x.stem + '.txt').write_text(app.lines(x))"
    )
    assert check(f"{board.start} {texts} {{images}} {{out}}/").same
    assert len(list(Path("the board/images").iterdir())) == 2


def test_a_failure_has_its_status_and_is_no_lost_connection(board):
    failing = own_script("open('calls', 'a').write('x'); print('no NPU', file=sys.stderr); sys.exit(255)")
    with pytest.raises(SamesightError, match=r"status 255.*no NPU"):
        samesight.run(f"{board.start} {failing} {{images}} {{out}}", "photos")
    assert Path("calls").read_text() == "x"


def test_at_the_time_limit_it_is_stopped_there(board):
    with pytest.raises(SamesightError, match="time limit"):
        samesight.run(
            f"{board.start} true {{images}}; sleep 99 & echo $! $$ >{Path.cwd()}/pids; wait",
            "photos",
            timeout=3,
        )
    assert have_ended("pids")


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_lost_connection_stops_the_program_and_the_run_goes_on(board, sent, monkeypatch, comes_back):
    def cut():
        if soon(Path("pid").exists):
            if not comes_back:
                Path("unplugged").touch()
            board.cut()

    monkeypatch.setattr(command, "MOST_IN_A_CALL", 2)
    slow = own_script(
        "if '2.png' in os.listdir(sys.argv[1]) and not os.path.exists('pid'):\n"
        "    Path('new').write_text(str(os.getpid())); os.rename('new', 'pid'); __import__('time').sleep(99)\n"
        "open('calls', 'a').write(f'{len(os.listdir(sys.argv[1]))} '); app.main(*sys.argv[1:])"
    )
    named = f"{board.start} {slow} {{images}} {{out}}"
    cutter = threading.Thread(target=cut)
    cutter.start()
    if not comes_back:
        with pytest.raises(SamesightError, match=r"^lost (board|phone).*goes on"):
            check(named)
        Path("unplugged").unlink()
    assert check(named).same
    cutter.join()
    assert (Path("calls").read_text(), sum(sent)) == ("2 2 " if comes_back else "2 1 2 ", 4)
    assert have_ended("pid")


def test_a_change_to_the_boards_files_is_seen(board):
    def digests():
        with command.Command(f"{board.start} ./python app.py {{image}}", {}) as program:
            return program.remote_digests()

    before = digests()
    shift_app(1)
    assert len(before) == 2
    assert digests() != before


def test_a_board_that_is_not_there_says_so_and_is_no_reference(board):
    Path("unplugged").touch()
    with pytest.raises(SamesightError, match=r"cannot reach (board|phone).*ended with status"):
        check(f"{board.start} ./app {{image}}")
    with pytest.raises(SamesightError, match="cannot be a reference"):
        Recording(
            Path("out"), Subject.of(f"{board.start} ./app {{image}}", "photos", None, None, {}), ""
        ).update()


@pytest.mark.parametrize(
    "words",
    ["ssh {image}", "ssh -i {image} host ./app", "adb push {image} /sdcard", "ssh -n host ./app {image}"],
)
def test_what_is_no_command_for_a_board_is_refused_before_anything_runs(words):
    with pytest.raises(SamesightError, match=r"for a board|cannot pass through"):
        command.Command(f"cmd:{words}", {})
