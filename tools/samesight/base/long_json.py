"""JSON that is too long to hold: it is read a value at a time, and a value can be read again by where it lies."""

import codecs
import gzip
import json
import os
import re
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from samesight.base.errors import SamesightError, explained
from samesight.base.files import MEGABYTE, is_gzipped, parse_json, read_at

_CHUNK = MEGABYTE
_SPACE = re.compile(r"[ \t\r\n]*")
# A number, word or escape that the end of a chunk cuts off fails, or ends, within this many bytes of it.
_LONGEST_TOKEN = 16
_decode = json.JSONDecoder().raw_decode


class Span(NamedTuple):
    """In bytes of the unpacked file."""

    start: int
    end: int


class LongJson:
    """A regular file in UTF-8, perhaps gzipped. limit: on the bytes of one value.

    The file stays open, and so may be deleted or replaced meanwhile. A gzipped one is unpacked to a temporary file.
    """

    def __init__(self, path: Path, limit: int) -> None:
        self.path, self._limit = path, limit
        with self._reading():
            self._source = self._file = path.open("rb")
        weakref.finalize(self, self._file.close)
        if is_gzipped(path):
            self._source = gzip.GzipFile(fileobj=self._file)  # type: ignore[assignment]
            with self._unpacking():
                self._file = tempfile.TemporaryFile()  # type: ignore[assignment]  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._stamp = self._stamp_now()
        # As Latin-1, in which a character is a byte. What is not ASCII is parsed again.
        self._text, self._at, self._offset, self._ended, self._last_length = "", 0, 0, False, 0
        self._fill(_LONGEST_TOKEN)
        self._at = len(codecs.BOM_UTF8) * self._text.startswith(codecs.BOM_UTF8.decode("latin-1"))

    def next_character(self) -> str:
        """Past any space. Empty at the end of the file."""
        start = self._offset + self._at
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or self._ended:
                return self._text[self._at : self._at + 1]
            self._check_length(self._offset + self._at - start)
            self._fill(1)

    def value(self) -> tuple[Any, Span]:
        self.next_character()
        # Neighbours are of like length, and a try that runs out of text is wasted.
        self._fill(min(self._last_length * 5 // 4, self._limit) + _LONGEST_TOKEN)
        while (found := self._whole_value()) is None:
            self._check_length(length := len(self._text) - self._at - _LONGEST_TOKEN)
            self._fill(min(2 * length, self._limit) + 3 * _LONGEST_TOKEN)
        value, end = found
        start, self._at, self._last_length = self._at, end, end - self._at
        self._check_length(self._last_length)
        if not self._text.isascii() and not (own := self._text[start:end]).isascii():
            value = parse_json(own.encode("latin-1"), self.path)
        return value, Span(self._offset + start, self._offset + end)

    def items(self) -> Iterator[tuple[Any, Span]]:
        """Of the list that comes next."""
        return (self.value() for _ in self._entries("[", "]"))

    def keys(self) -> Iterator[str]:
        """Of the object that comes next. The caller reads each one's value."""
        for _ in self._entries("{", "}"):
            if self.next_character() != '"':
                raise self._invalid("Expecting a name in double quotes", self._at)
            key, _span = self.value()
            self._take(":")
            yield key

    def finish(self) -> None:
        if self.next_character():
            raise self._invalid("Extra data", self._at)
        self._text = ""

    def read_again(self, span: Span) -> list[Any]:
        """The items of a list that lie there, one after the other."""
        with self._reading():
            content = read_at(self._file, span.start, span.end - span.start)
        if self._stamp_now() != self._stamp:
            raise SamesightError(f"{self.path} was changed while it was being read. Try again.")
        items: list[Any] = parse_json(b"".join([b"[", content, b"]"]), self.path)
        return items

    def _entries(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self.next_character() != closing:
            yield
            while self.next_character() != closing:
                self._take(",")
                yield
        self._take(closing)

    def _take(self, character: str) -> None:
        if self.next_character() != character:
            raise self._invalid(f"Expecting {character!r}", self._at)
        self._at += 1

    def _whole_value(self) -> tuple[Any, int] | None:
        """With its end. None if more text is needed."""
        sure = len(self._text) - _LONGEST_TOKEN
        try:
            value, end = _decode(self._text, self._at)
        except json.JSONDecodeError as error:
            if self._ended or (error.pos < sure and not error.msg.startswith("Unterminated string")):
                raise self._invalid(error.msg, error.pos) from error
            return None
        except (RecursionError, ValueError):
            # For its message.
            parse_json(self._text[self._at :], self.path)
            raise
        return (value, end) if self._ended or end <= sure else None

    def _fill(self, wanted: int) -> None:
        lacking = wanted - (len(self._text) - self._at)
        if lacking <= 0 or self._ended:
            return
        with self._reading():
            chunk = self._source.read(size := max(lacking, _CHUNK))
        if self._source is not self._file:
            with self._unpacking():
                self._file.write(chunk)
                self._file.flush()
            self._stamp = self._stamp_now()
        self._text, self._ended = self._text[self._at :] + chunk.decode("latin-1"), len(chunk) < size
        self._offset, self._at = self._offset + self._at, 0

    def _check_length(self, length: int) -> None:
        if length > self._limit:
            raise SamesightError(
                f"{self.path} has an entry that is over the limit of {self._limit // MEGABYTE:,} MB. "
                "Check that it is the right file."
            )

    def _invalid(self, problem: str, at: int) -> SamesightError:
        found = self._text[at : at + 20]
        return SamesightError(
            f"{self.path} is not valid JSON: {problem.removesuffix(' at')}: byte {self._offset + at:,}, "
            f"at {repr(found) if found else 'its end'}. Check that it is whole, with no comments or trailing commas."
        )

    def _stamp_now(self) -> tuple[int, int]:
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns

    def _reading(self) -> AbstractContextManager[None]:
        return explained(f"cannot read {self.path}", "Check the path and the file.")

    def _unpacking(self) -> AbstractContextManager[None]:
        return explained(f"cannot unpack {self.path} to a temporary file", "Free some space, or set TMPDIR.")
