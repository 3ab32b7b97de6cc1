"""A command on another machine, through the user's own `ssh` or `adb`. It needs `sh` and `tar` there."""

import io
import logging
import os
import shutil
import subprocess
import tarfile
import tempfile
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain, pairwise
from pathlib import Path, PurePosixPath
from shlex import quote
from typing import IO, NamedTuple

from samesight.base.errors import SamesightError, explained
from samesight.base.files import MEGABYTE, digest
from samesight.sides.programs.hooks.sitecustomize import VARIABLE
from samesight.sides.programs.hosts import OUT, WRITTEN, Host
from samesight.sides.programs.process import Ended, run_process
from samesight.sides.programs.saved_tensors import HOOK
from samesight.sides.programs.templates import Template

_log = logging.getLogger("samesight")
MOST_KEPT_BYTES = 512 * MEGABYTE
PAUSES_S = (1, 2, 4, 8, 16)
_CONNECT_S, _SLOWEST_BYTES_PER_S = 60, 50_000
# A login script may print before ours does.
_MARK = "--samesight--"
# The user's own come first, and so win. A prompt would hang, since the client has no terminal.
_SSH_OPTIONS = ("BatchMode=yes", "ConnectTimeout=15", "ServerAliveInterval=5", "ServerAliveCountMax=3")
_WITH_VALUES = {"ssh": "BbcDEeFIiJLlmOoPpQRSWw", "adb": "stHPL"}
_EXAMPLES = {"ssh": "ssh HOST ./app {images} {out}", "adb": "adb shell /data/local/tmp/app {images} {out}"}
_FOLDERS = {"ssh": '"${XDG_CACHE_HOME:-$HOME/.cache}/samesight/board"', "adb": "/data/local/tmp/samesight"}
_TENSORS = "tensors"
_WATCH = f'export {VARIABLE}="$d/{_TENSORS}" PYTHONPATH="$d/hooks${{PYTHONPATH:+:$PYTHONPATH}}"; '
# Our end of its input stays open and empty, so it ends when the connection does, and the program with it.
_RUN = (
    'exec 3<&0; $(command -v setsid) "${SHELL:-sh}" -c "$c" </dev/null >"$d/stdout" 3<&- & p=$!; '
    "stop() { kill -9 -$p || kill -9 $p; } 2>/dev/null; "
    "{ read line <&3; stop; } >/dev/null 2>&1 & g=$!; "
    "trap 'cd /; rm -rf \"$d\"' EXIT; trap 'stop; exit 1' HUP PIPE TERM; "
    'wait $p; echo $? >"$d/status"; kill $g 2>/dev/null; kill -9 -$p 2>/dev/null; '
    f'echo {_MARK}; cd "$d" && tar -cf - stdout {WRITTEN} {_TENSORS} status'
)


class _Link(NamedTuple):
    kind: str
    client: Sequence[str]
    """The words before the command."""
    board: str
    command: Sequence[str]


class _LostError(Exception):
    """What the client said."""


def names_board(words: Sequence[str]) -> bool:
    return Path(words[0]).name in _WITH_VALUES


class Board(Host):
    """Images are kept there by their digests, and each call gets copies under their names."""

    is_remote = True

    def __init__(self, words: Sequence[str]) -> None:
        self._link = link = _parsed(words)
        # The board's shell reads the words as one line, in which these would undo our quoting.
        is_nested = any(word in ("eval", "su", "ssh", "-c") or {*word} & {*"'\"`"} for word in link.command)
        super().__init__(Template(link.command, is_nested))
        self.device = link.board
        self._root, self._kept, self._kept_bytes = "", set[str](), 0
        self._digests: Sequence[str] = ()

    def open(self) -> None:
        try:
            self._digests = self._look()
        except _LostError as error:
            raise SamesightError(
                f"cannot reach {self.device}: {error} Check that {self._link.kind} reaches it "
                "without a question, and that SAMESIGHT_BOARD_FOLDER, if set, can be written there."
            ) from error

    def remote_digests(self) -> Sequence[str]:
        return self._digests

    def call(self, images: Mapping[str, Path], folder: Path, limit_s: float, tensors: Path | None) -> Ended:
        for attempt, pause_s in enumerate((0, *PAUSES_S)):
            try:
                if attempt:
                    _log.warning("Lost %s. Trying again in %g s.", self.device, pause_s)
                    time.sleep(pause_s)
                    self._look()
                there = f"{self._root}/calls/{uuid.uuid4().hex}"
                self._send(images, there, folder, bool(tensors))
                ended = self._run(next(iter(images)), there, folder, limit_s, bool(tensors))
                if tensors and (folder / _TENSORS).is_dir():
                    shutil.copytree(folder / _TENSORS, tensors, dirs_exist_ok=True)
                return ended
            except _LostError as error:
                last = error
        raise SamesightError(f"lost {self.device}: {last} The same command goes on where this one stopped.")

    def _look(self) -> Sequence[str]:
        """Finds which images are there. Gives the checksums of the files that the command names."""
        stated = os.environ.get("SAMESIGHT_BOARD_FOLDER")
        homes = [
            "",
            *(
                f"{word}/"
                for before, word in pairwise(" ".join(self.template.words).split())
                if before == "cd"
            ),
        ]
        named = " ".join(_path(home + word) for home in homes for word in self.template.fixed_words)
        script = (
            f'echo {_MARK}; for f in {named}; do [ -f "$f" ] && cksum <"$f"; done; '
            f"r={_path(stated) if stated else _FOLDERS[self._link.kind]}; "
            'mkdir -p "$r/images" "$r/calls" && cd "$r" || exit; '
            "find calls -mindepth 1 -maxdepth 1 -mtime +1 -exec rm -rf {} ';' 2>/dev/null; "
            f"echo {_MARK}; pwd && du -sk images && ls images && echo {_MARK}"
        )
        with tempfile.TemporaryDirectory() as folder:
            ended = self._shell(script, Path(folder), _CONNECT_S, None)
            parts = os.fsdecode(ended.stdout.read_bytes()).split(f"{_MARK}\n")
            if ended.failed or len(parts) != 4:
                raise self._lost(ended)
        self._root, size, *kept = parts[2].splitlines()
        self._kept, self._kept_bytes = set(kept), int(size.split()[0]) * 1024
        return parts[1].splitlines()

    def _send(self, images: Mapping[str, Path], there: str, folder: Path, watched: bool) -> None:
        is_full = self._kept_bytes > MOST_KEPT_BYTES
        digests = {name: digest(path) for name, path in images.items()}
        new = {own: images[name] for name, own in digests.items() if is_full or own not in self._kept}
        lines = [
            "set -e",
            *(["rm -rf ../../images", "mkdir ../../images"] if is_full else []),
            *(f"mv {own} ../../images/" for own in new),
            f"mkdir -p images {_TENSORS} {OUT if self.template.has('{out}/') else WRITTEN}",
            *(f"cp ../../images/{own} {quote(f'images/{name}')}" for name, own in digests.items()),
        ]
        with explained(f"cannot pack the images in {folder}", "Free some space, or set TMPDIR."):
            archive = _packed(
                folder / "sent.tar",
                new | ({f"hooks/{HOOK.name}": HOOK} if watched else {}),
                os.fsencode("\n".join(lines)),
            )
        size = archive.stat().st_size
        script = f'd={quote(there)}; mkdir "$d" && cd "$d" && tar -xf - && sh ./prepare || {{ rm -rf "$d"; exit 1; }}'
        with archive.open("rb") as stream:
            ended = self._shell(script, folder, _CONNECT_S + size / _SLOWEST_BYTES_PER_S, stream)
        if ended.failed:
            raise self._lost(ended)
        self._kept = {*new, *(() if is_full else self._kept)}
        self._kept_bytes = (
            sum(path.stat().st_size for path in new.values()) + (not is_full) * self._kept_bytes
        )

    def _run(self, first: str, there: str, folder: Path, limit_s: float, watched: bool) -> Ended:
        paths = {"image": f"{there}/images/{first}", "images": f"{there}/images", "out": f"{there}/{OUT}"}
        command = " ".join(self.template.filled(paths, quote))
        script = f"d={quote(there)}; c={quote(command)}; {_WATCH * watched}{_RUN}"
        ended = self._shell(script, folder, limit_s, subprocess.PIPE)
        received = ended.stdout.rename(folder / "received")
        ended.stdout.touch()
        if ended.stopped:
            return ended
        # The status comes last, so with it everything has come.
        with suppress(tarfile.TarError, ValueError, FileNotFoundError), received.open("rb") as stream:
            next((line for line in stream if line.endswith(f"{_MARK}\n".encode())), None)
            _unpack(stream, folder)
            return ended._replace(status=int((folder / "status").read_bytes()))
        shutil.rmtree(folder / WRITTEN, ignore_errors=True)
        raise self._lost(ended)

    def _shell(self, script: str, folder: Path, limit_s: float, stdin: IO[bytes] | int | None) -> Ended:
        """The login shell may be any, so it gets one quoted word for `sh`."""
        return run_process([*self._link.client, f"sh -c {quote(script)}"], folder, limit_s, stdin)

    def _lost(self, ended: Ended) -> _LostError:
        outcome = f"did not answer in time.{ended.last_lines}" if ended.stopped else ended
        return _LostError(f"{self._link.kind} {outcome}")


def _parsed(words: Sequence[str]) -> _Link:
    kind = Path(words[0]).name
    before, rest = _options(words[1:], _WITH_VALUES[kind])
    after, command = _options(rest[1:], _WITH_VALUES["ssh"] if kind == "ssh" else "e")
    if (
        not command
        or (kind == "adb" and rest[0] != "shell")
        or any("{" in x and "}" in x for x in (*before, *rest[:1]))
    ):
        raise SamesightError(f'this is no command for a board. Write it like "cmd:{_EXAMPLES[kind]}".')
    for option in {"-n", "-f", "-N", "-x", "-t", "-tt"}.intersection(
        after if kind == "adb" else [*before, *after]
    ):
        if (kind, option) != ("ssh", "-x"):
            raise SamesightError(f"images and results cannot pass through {kind} {option}. Leave it out.")
    program = os.path.expanduser(words[0])  # noqa: PTH111
    if kind == "adb":
        serial = dict(pairwise(before)).get("-s")
        return _Link(kind, [program, *before, "shell", *after], serial or "the Android device", command)
    ours = [word for option in _SSH_OPTIONS for word in ("-o", option)]
    return _Link(kind, [program, *before, *after, *ours, "-T", "--", rest[0]], rest[0], command)


def _options(words: Sequence[str], with_values: str) -> tuple[Sequence[str], Sequence[str]]:
    """The leading options, as getopt reads them, and the rest."""
    end = 0
    while end < len(words) and words[end].startswith("-"):
        word = words[end]
        if word == "--":
            return words[:end], words[end + 1 :]
        valued = [place for place, letter in enumerate(word) if letter in with_values]
        end += 2 if valued[:1] == [len(word) - 1] else 1
    return words[:end], words[end:]


def _path(word: str) -> str:
    return f'"$HOME"/{quote(word[2:])}' if word.startswith("~/") else quote(word)


def _packed(path: Path, images: Mapping[str, Path], script: bytes) -> Path:
    """The script comes last, so that it runs only if every image came whole."""
    with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as archive:
        contents = ((name, image.read_bytes()) for name, image in images.items())
        for name, data in chain(contents, [("prepare", script)]):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


def _unpack(stream: IO[bytes], folder: Path) -> None:
    """Plain files and folders only, and none outside the folder."""
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            parts = PurePosixPath(member.name).parts
            if parts[:1] not in (("stdout",), ("status",), (WRITTEN,), (_TENSORS,)) or ".." in parts:
                continue
            if member.isdir():
                folder.joinpath(*parts).mkdir(parents=True, exist_ok=True)
            elif member.isfile():
                path, content = folder.joinpath(*parts), archive.extractfile(member)
                assert content is not None
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
