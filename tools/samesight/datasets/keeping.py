"""A reference's results, kept from one check to the next. A stale one would be a false verdict.

They are found by the side's identity and each image's digest. They are used only if the files and libraries that it
read as it ran are unchanged, and if the reference still gives some of them, bit for bit.
"""

import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from typing_extensions import Self

from samesight.base import cache, cache_limit, registry
from samesight.base.errors import SamesightError, explained
from samesight.base.files import digest
from samesight.base.reading import stamp
from samesight.core.ids import ImageId
from samesight.core.results import Results
from samesight.core.words import count_of
from samesight.datasets.crews import REFERENCE, Crew, Files, Outcome, Outcomes
from samesight.datasets.journal import Entry
from samesight.datasets.packing import pack_info, unpack, unpack_info
from samesight.inputs.images import MAX_IMAGE_BYTES
from samesight.inputs.user_function import names_code
from samesight.sides.failures import Failure
from samesight.sides.identity import digests_of, files_of, has_users_code, home_of, identity_of, libraries
from samesight.sides.pipeline import Pipeline

_log = logging.getLogger("samesight")
_CONDITIONS = "conditions.json"
_AS_IT_IS = "results"
# One reference's maps must not push every build out of the cache.
_SHARE_OF_THE_CACHE = 4
_TRIED_WITH_USERS_CODE = 3


class Kept:
    """A context manager, for one check. What was new in that is written as it ends, in place of the whole file."""

    def __init__(self, pipeline: Pipeline, identity: str, fresh: bool) -> None:
        self._pipeline, self._fresh = pipeline, fresh
        self._path = cache.cache_root() / "results" / identity[:32] / "results.zip"
        self._home, self._identified = home_of(pipeline.model), pipeline.model.files
        self._stamps = {path: stamp(path) for path in self._identified}
        """Of each file that a digest was taken of."""
        self._digests: dict[ImageId, str] = {}
        self._resources = ExitStack()
        self._archive: ZipFile | None = None
        self._conditions: dict[str, Any] = {"files": {}, "libraries": {}, "is_stable": False}
        self._paces: dict[ImageId, float] = {}
        """Of the images that were run."""
        self._new: dict[str, Callable[[], bytes]] = {}
        self._wanted: set[str] = set()
        self.used = 0
        """How many images were not run."""
        self.is_stable = False
        """Whether it has been tried for two answers to one input, and gave one."""

    @classmethod
    def of(cls, pipeline: Pipeline, fresh: bool = False) -> Self | None:
        """None for a side that must always be run. fresh: whether to run it now, and keep that."""
        identity = identity_of(pipeline) if cache_limit.limit() else None
        return cls(pipeline, identity, fresh) if identity else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        with self._resources:
            if not failure and (
                self._new or (self._archive and self.is_stable != self._conditions["is_stable"])
            ):
                try:
                    with explained("they cannot be written"):
                        self._save()
                except SamesightError as error:
                    _log.info("The reference's results are not kept: %s", error)

    def see(self, crew: Crew, wanted: Mapping[str, Files]) -> Outcomes:
        """As `crew.see`, but the reference runs only the images that are not kept."""
        files = dict(wanted[REFERENCE])
        self._pipeline.settle(list(files.values()))
        self._take_digests(files)
        self._open(crew, files)
        for key in self._digests:
            if found := self._read(_AS_IT_IS, key):
                entry, pace = found
                self.used += 1
                yield [Outcome(REFERENCE, key, _at(entry, str(Path(str(files.pop(key))).absolute())), pace)]
        with closing(crew.see({**wanted, REFERENCE: files})) as arrivals:
            for outcomes in arrivals:
                self._paces.update((each.key, each.pace) for each in outcomes if each.side == REFERENCE)
                yield outcomes

    def noted(self, results: Results) -> Results:
        """Takes note of all that the reference has given, and gives that with a note of what was kept."""
        assert results.timing is not None
        for key, seconds in zip(results.by_image, results.timing.image_s, strict=True):
            if key in self._paces:
                self._add(_AS_IT_IS, results, key, seconds, self._paces[key])
        note = (
            f"The reference's results for {self.used:,} of {count_of(len(results.by_image), 'image')} were kept "
            "from an earlier check. --fresh runs it again."
        )
        return replace(results, notes=[*results.notes, note]) if self.used else results

    def under(self, trial: str, keys: Sequence[ImageId], run: Callable[[], Results | None]) -> Results | None:
        """The reference's results for these images under a trial, which `run` gives if they are not kept."""
        entries = {key: found[0] for key in keys if (found := self._read(trial, key))}
        if len(entries) == len(keys):
            return Results(
                by_image={key: unpack(entry.packed) for key, entry in entries.items()},
                images={key: unpack_info(entry.info) for key, entry in entries.items()},
            )
        if results := run():
            for key in keys:
                self._add(trial, results, key)
        return results

    @cached_property
    def _decoder(self) -> str | None:
        """It depends on the set of images. A plug-in's may depend on anything."""
        decoder = self._pipeline.decoder
        return decoder if decoder in registry.own_names("decoders") or names_code(decoder) else None

    def _member(self, trial: str, key: ImageId) -> str | None:
        return f"{self._decoder}/{trial}/{self._digests[key]}" if key in self._digests else None

    def _take_digests(self, files: Files) -> None:
        """A URL's content is not known until it is fetched, and a pipe can be read only once."""
        for key, file in files.items() if self._decoder else ():
            with suppress(OSError, SamesightError):
                if isinstance(file, Path) and file.is_file() and file.stat().st_size <= MAX_IMAGE_BYTES:
                    self._stamps[file] = stamp(file)
                    self._digests[key] = digest(file)

    def _open(self, crew: Crew, files: Files) -> None:
        cache_limit.claim(cache.cache_root(), self._path.parent)
        if self._fresh or not os.path.isfile(self._path):  # noqa: PTH113
            return
        with suppress(SamesightError), explained("it is damaged"):
            archive = self._resources.enter_context(ZipFile(self._path))
            self._archive, conditions = archive, json.loads(archive.read(_CONDITIONS))
            # The run comes first, since it reads the files and loads the libraries.
            now = self._conditions_now(conditions) if self._gives_the_same(crew, files) else None
            if now and now["files"] == conditions["files"]:
                self._conditions, self.is_stable = conditions, conditions["is_stable"]
                return
        self._archive = None

    def _gives_the_same(self, crew: Crew, files: Files) -> bool:
        """On the image with the most results, and on more where the user's code may read what we cannot see."""
        assert self._archive is not None
        sizes = {each.filename: each.file_size for each in self._archive.infolist()}
        known = {key: sizes[name] for key in self._digests if (name := self._member(_AS_IT_IS, key)) in sizes}
        ranked = sorted(known, key=known.__getitem__, reverse=True)
        count = _TRIED_WITH_USERS_CODE if has_users_code(self._pipeline.model) else 1
        for key in ranked[:: len(ranked) // count or 1][:count]:
            [[outcome]] = crew.see({REFERENCE: {key: files[key]}})
            again, found = outcome.answer, self._read(_AS_IT_IS, key)
            # With the sample of its raw outputs, which shows a change that leaves the result as it is.
            if isinstance(again, Failure) or not found or _at(again, None)[:2] != found[0][:2]:
                _log.info("The reference no longer gives the results that were kept, and is run again")
                return False
        return True

    def _conditions_now(self, before: Mapping[str, Any]) -> dict[str, Any] | None:
        """What the reference has read as it ran, then and now. None if any of that has changed."""
        read = files_of(self._pipeline) - self._identified
        files = digests_of({*read, *(self._home / name for name in before["files"])}, self._home)
        loaded = libraries(before["libraries"])
        if loaded is None or not before["files"].items() <= files.items():
            return None
        if any(name in loaded and loaded[name][1] != own[1] for name, own in before["libraries"].items()):
            return None
        return {"files": files, "libraries": {**before["libraries"], **loaded}, "is_stable": self.is_stable}

    def _read(self, trial: str, key: ImageId) -> tuple[Entry, float] | None:
        """With its pace. The archive has a checksum for each, and one that is damaged is run again."""
        if self._archive and (name := self._member(trial, key)):
            with suppress(SamesightError), explained("it is absent or damaged"):
                head, _, packed = self._archive.read(name).partition(b"\n")
                info, seconds, pace = json.loads(head)
                self._wanted.add(name)
                return Entry(packed, info, seconds), pace
        return None

    def _add(self, trial: str, results: Results, key: ImageId, seconds: float = 0, pace: float = 0) -> None:
        def content() -> bytes:
            entry = Entry.of(results.by_image[key], replace(results.images[key], path=None), seconds)
            return json.dumps([entry.info, seconds, pace]).encode() + b"\n" + entry.packed

        if name := self._member(trial, key):
            self._new[name] = content

    def _save(self) -> None:
        conditions = self._conditions_now(self._conditions)
        if conditions is None or any(stamp(path) != own for path, own in self._stamps.items()):
            raise SamesightError("a file changed while it ran.")
        room = cache_limit.limit() // _SHARE_OF_THE_CACHE
        with (
            cache.locked(self._path.parent),
            cache.drafted(self._path) as draft,
            ZipFile(draft, "w") as archive,
        ):
            archive.writestr(_CONDITIONS, json.dumps(conditions))
            for name, content in self._members():
                if (room := room - len(content)) < 0:
                    break
                archive.writestr(name, content)

    def _members(self) -> Iterator[tuple[str, bytes]]:
        """This check's first, and then those of other images."""
        yield from ((name, content()) for name, content in self._new.items())
        if archive := self._archive:
            for name in sorted(archive.namelist(), key=lambda name: name not in self._wanted):
                if name != _CONDITIONS and name not in self._new:
                    with suppress(SamesightError), explained("it is damaged"):
                        content = archive.read(name)
                        yield name, content


def _at(entry: Entry, path: str | None) -> Entry:
    return entry._replace(info=pack_info(replace(unpack_info(entry.info), path=path)))
