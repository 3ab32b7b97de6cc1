"""Protobuf's text format, read without a schema.

Every fork of Caffe adds fields. Protobuf's own parser either stops at the first or drops them all unseen,
while the importer has to ignore those in layers that it skips and refuse those that change a result.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TypeVar

from samesight import SamesightError

Parsed = TypeVar("Parsed")

DEEPEST_NESTING = 32
_COMMENT_OR_TEXT = r"""\#[^\r\n]*|"[^"\\\n]*(?:\\.[^"\\\n]*)*"|'[^'\\\n]*(?:\\.[^'\\\n]*)*'"""
_TOKEN = re.compile(rf"{_COMMENT_OR_TEXT}|[\w.+-]+|\S")
_CLOSERS = {"{": "}", "<": ">"}
_FLAGS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


class Block:
    """The fields between two braces. It remembers which were asked for."""

    def __init__(self) -> None:
        self.fields: dict[str, list[Block | str]] = {}
        self._asked: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name in self.fields

    def blocks(self, name: str) -> list["Block"]:
        entries = self.entries(name)
        blocks = [entry for entry in entries if isinstance(entry, Block)]
        if len(blocks) < len(entries):
            raise SamesightError(f"{name} needs fields in braces. Correct it.")
        return blocks

    def block(self, name: str) -> "Block":
        return _only(name, self.blocks(name), Block())

    def entries(self, name: str) -> list["Block | str"]:
        self._asked.add(name)
        return self.fields.get(name, [])

    def texts(self, name: str) -> list[str]:
        return self._scalars(name, str, "a name")

    def text(self, name: str, default: str = "") -> str:
        return _only(name, self.texts(name), default)

    def integers(self, name: str) -> list[int]:
        return self._scalars(name, _integer, "a whole number")

    def integer(self, name: str, default: int) -> int:
        return _only(name, self.integers(name), default)

    def numbers(self, name: str) -> list[float]:
        return self._scalars(name, lambda word: float(re.sub(r"(?<=[\d.])[fF]$", "", word)), "a number")

    def number(self, name: str, default: float) -> float:
        return _only(name, self.numbers(name), default)

    def flag(self, name: str, default: bool) -> bool:
        return _only(name, self._scalars(name, lambda word: _FLAGS[word.lower()], "true or false"), default)

    def choice(self, name: str, options: Mapping[int, str], default: str) -> str:
        """An enum, which may be written as its name or its number."""
        words = {word: option for number, option in options.items() for word in (option, str(number))}
        return _only(name, self._scalars(name, words.__getitem__, " or ".join(options.values())), default)

    def ignore(self, *names: str) -> None:
        self._asked.update(names)

    def unread(self, harmless: Collection[str]) -> Iterator[str]:
        """The fields that nobody asked for, here and in the blocks that were opened."""
        for name, entries in self.fields.items():
            if name in harmless:
                continue
            if name not in self._asked:
                yield name
            for entry in entries:
                if isinstance(entry, Block) and entry._asked:
                    yield from (f"{name}.{inner}" for inner in entry.unread(harmless))

    def _scalars(self, name: str, parse: Callable[[str], Parsed], expected: str) -> list[Parsed]:
        parsed = []
        for entry in self.entries(name):
            if isinstance(entry, Block):
                raise SamesightError(f"{name} should be {expected}, not a block. Correct it.")
            try:
                parsed.append(parse(entry))
            except (KeyError, ValueError) as error:
                raise SamesightError(
                    f"{name} should be {expected}, not {entry[:40]!r}. Correct it."
                ) from error
        return parsed


def _only(name: str, entries: list[Parsed], default: Parsed) -> Parsed:
    if len(entries) > 1:
        raise SamesightError(f"{name} is given {len(entries)} times. Keep one.")
    return entries[0] if entries else default


def _integer(word: str) -> int:
    return int(word, 8 if re.fullmatch(r"-?0\d+", word) else 0)


def parse_prototxt(text: str) -> Block:
    return _Parser(text).block("", 0)


def count_blocks(text: str, name: str) -> int:
    """How many blocks at any depth have a name that matches this pattern. It takes a small part of parsing's time."""
    return sum(map(bool, re.findall(rf"{_COMMENT_OR_TEXT}|\b({name})\s*(?::\s*)?[{{<]", text)))


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._matches = (match for match in _TOKEN.finditer(text) if match[0][0] != "#")
        self._token = ""
        self._offset = 0
        self._take()

    def block(self, closer: str, depth: int) -> Block:
        if depth > DEEPEST_NESTING:
            raise SamesightError(
                f"it is nested over {DEEPEST_NESTING} deep. Check that it is the right file."
            )
        block = Block()
        while not self._skip(closer):
            if not self._token.isidentifier():
                raise self._expected(f"a field or {closer!r}" if closer else "a field")
            entries = block.fields.setdefault(self._take(), [])
            if not self._skip(":") and self._token not in ("[", *_CLOSERS):
                raise self._expected("':' or '{'")
            if self._skip("["):
                while not self._skip("]"):
                    entries.append(self._entry(depth))
                    if self._token != "]" and not self._skip(","):
                        raise self._expected("',' or ']'")
            else:
                entries.append(self._entry(depth))
            if self._token in (",", ";"):
                self._take()
        return block

    def _entry(self, depth: int) -> Block | str:
        if self._token in _CLOSERS:
            return self.block(_CLOSERS[self._take()], depth + 1)
        if re.match(r"[\w.+-]", self._token):
            return self._take()
        pieces = []
        while len(self._token) > 1 and self._token[0] in "\"'":
            pieces.append(_unescaped(self._take()[1:-1]))
        if not pieces:
            raise self._expected("a value")
        return "".join(pieces)

    def _take(self) -> str:
        taken, match = self._token, next(self._matches, None)
        self._token, self._offset = (match[0], match.start()) if match else ("", len(self._text))
        return taken

    def _skip(self, token: str) -> bool:
        found = self._token == token
        if found:
            self._take()
        return found

    def _expected(self, what: str) -> SamesightError:
        line = self._text.count("\n", 0, self._offset) + 1
        if not self._token:
            return SamesightError(
                f"it ends at line {line}, where {what} should follow. Check that it is whole."
            )
        return SamesightError(
            f"line {line} has {self._token[:40]!r} where {what} should be. Correct the line."
        )


def _unescaped(quoted: str) -> str:
    """Protobuf writes names outside ASCII as escaped bytes. Windows paths have backslashes that mean nothing."""

    def byte(match: re.Match[bytes]) -> bytes:
        return bytes([int(match[1], 8)]) if match[1] else match[2]

    return re.sub(rb"""\\([0-3][0-7]{2})|\\(["'\\])""", byte, quoted.encode()).decode(errors="replace")
