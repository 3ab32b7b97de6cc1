"""A command's words, with places for the images and the results."""

import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from samesight.base.errors import SamesightError

_PLACE = re.compile(r"\{(images|image|out)\}")
# What a shell or an interpreter may be given to run, and not as one argument.
_SCRIPT = re.compile(r"""[\s'"`$;&|<>()]""")
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_.+,=@-]+")
_EXAMPLES = 'Write "cmd:./app {images} {out}", or "cmd:./app {image}" for one that prints its results.'


def split(name: str) -> list[str]:
    reader = shlex.shlex(name.partition(":")[2], posix=True)
    # On Windows a backslash is a part of a path.
    reader.whitespace_split, reader.commenters, reader.escape = True, "", "\\" * (os.sep == "/")
    try:
        words = list(reader)
    except ValueError as error:
        raise SamesightError(f"cannot split {name} into words: {error}. Check its quotes.") from error
    if len({"image", "images"}.intersection(_PLACE.findall(" ".join(words[1:])))) != 1:
        raise SamesightError(f"{name} must have either {{images}} or {{image}} in it. {_EXAMPLES}")
    return words


@dataclass(frozen=True)
class Template:
    words: Sequence[str]
    is_one_script: bool = False

    def has(self, text: str) -> bool:
        return any(text in word for word in self.words)

    @property
    def fixed_words(self) -> list[str]:
        """Those that may name files: scripts' own words too, and the values of --flag=value."""
        words = [part for word in self.words for part in (word, *_SCRIPT.split(word))]
        words += [word.partition("=")[2] for word in words]
        return [word for word in dict.fromkeys(words) if word and not _PLACE.search(word)]

    def name_for(self, name: str) -> str:
        """What to call an image. Inside a script no quoting is safe, since we cannot know its language."""
        in_script = any(
            "{image}" in word and (self.is_one_script or _SCRIPT.search(word)) for word in self.words
        )
        return re.sub(r"[^A-Za-z0-9_.]", "_", name) if in_script and not _PLAIN_NAME.fullmatch(name) else name

    def filled(self, paths: Mapping[str, str], quote: Callable[[str], str] = str) -> list[str]:
        """quote: for a place that is no part of a script."""

        def fill(place: re.Match[str]) -> str:
            word, path = place.string, paths[place[1]]
            if any(word.count(mark, 0, place.start()) % 2 for mark in "'\""):
                # It stands in the script's own quotes, and `name_for` has made its name plain.
                return path
            return shlex.quote(path) if _SCRIPT.search(word) else quote(path)

        return [_PLACE.sub(fill, word) for word in self.words]
