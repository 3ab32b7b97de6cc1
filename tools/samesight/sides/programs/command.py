"""`cmd:`: any program, which is given images as files, and writes or prints its results."""

import json
import math
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from samesight.base.errors import SamesightError
from samesight.core.ids import ImageId, image_id
from samesight.core.results import Omissions, Results
from samesight.core.task import task_of
from samesight.inputs.images import ImageFile
from samesight.sides.failures import Failure
from samesight.sides.pipeline import Seen
from samesight.sides.programs import by_image, outputs
from samesight.sides.programs.base import Answers, Given, Program, read
from samesight.sides.programs.boards import Board, names_board
from samesight.sides.programs.hosts import OUT, WRITTEN, Host, ThisMachine
from samesight.sides.programs.templates import split
from samesight.tasks.detections.result import Detections
from samesight.tasks.long_lists import has_sidecar
from samesight.tasks.store import load_results

MOST_IN_A_CALL = 256
"""An interrupted run loses no more than these, and only these are copied at a time."""
_START_S, _IMAGE_S = 120, 10


class Command(Program):
    takes = Program.takes | {"timeout"}
    stays_loaded = False

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        super().__init__(name, options)
        if not 0 < options.get("timeout", 1) <= math.inf:
            raise SamesightError(f"--timeout is {options['timeout']}. Give a number of seconds above 0.")
        words = split(name)
        self._host: Host = Board(words) if names_board(words) else ThisMachine(words)
        self.device, self.is_remote = self._host.device, self._host.is_remote
        self._template = self._host.template
        self._is_for_one = self._template.has("{image}")
        self.main_file = self._host.main_file()
        self._has_answered = False
        self._writes_lines = False
        """Only where each object has a line is nothing at all an answer."""

    @property
    def _advice(self) -> str:
        named = "" if self._is_for_one else ", with its image's file name as image_id"
        row = '{"category_id": 0, "bbox": [left, top, width, height], "score": 0.9}'
        return f"Give each detection as JSON like {row}{named}. docs/guides/your-app.md has other forms."

    def _open(self) -> None:
        self._host.open()

    def files(self) -> Iterable[Path]:
        return self._host.files()

    def fingerprint(self) -> Any:
        return list(self._host.portable_words())

    def remote_digests(self) -> Sequence[str]:
        return self._host.remote_digests()

    def substituted(self, file: Path, contents: bytes) -> AbstractContextManager[None]:
        return self._host.substituted(file, contents)

    def _answers(self, files: Sequence[ImageFile]) -> Answers:
        most = 1 if self._is_for_one else MOST_IN_A_CALL
        silent: list[tuple[Given, float, str]] = []
        for start in range(0, len(files), most):
            with tempfile.TemporaryDirectory() as copies:
                readable = []
                for place, file in enumerate(files[start : start + most], start):
                    image = read(place, file, Path(copies))
                    if isinstance(image, Failure):
                        yield place, image
                    else:
                        readable.append(image[0])
                for images in self._calls(readable):
                    yield from self._call(images, silent)
            # Silence means no objects only in one format, which a later call may be the first to show.
            if self._has_answered or start + most >= len(files):
                for given, seconds, complaint in silent:
                    nothing = Seen(Detections([], [], []), given.info, seconds)
                    yield given.place, nothing if self._writes_lines else Failure(complaint, True)
                silent.clear()

    def _calls(self, images: Sequence[Given]) -> list[dict[str, Given]]:
        """By the names that they get. Images that a program would take for one go in different calls."""
        calls: list[dict[ImageId, tuple[str, Given]]] = []
        for given in images:
            name = self._template.name_for(given.path.name)
            key = image_id(name)
            if all(key in call for call in calls):
                calls.append({})
            next(call for call in calls if key not in call)[key] = name, given
        return [dict(call.values()) for call in calls]

    def _call(
        self, images: Mapping[str, Given], silent: list[tuple[Given, float, str]]
    ) -> Iterator[tuple[int, Seen | Failure]]:
        first = next(iter(images.values()))
        subject = f"{self.name}, on {first.info.path}," if self._is_for_one else self.name
        limit_s = self.options.get("timeout", _START_S + _IMAGE_S * len(images))
        with tempfile.TemporaryDirectory(prefix="samesight-", ignore_cleanup_errors=True) as scratch:
            folder, paths = Path(scratch), {name: given.path for name, given in images.items()}
            ended = self._host.call(paths, folder, limit_s, self._tensors)
            seconds, complaint = ended.seconds / len(images), f"{subject} {ended}"
            if not ended.failed:
                try:
                    results = self._results(folder, ended.stdout, images)
                    answers = [] if results is None else list(self._shared_out(results, images, seconds))
                except SamesightError as error:
                    complaint = f"{subject} gave results that cannot be used: {error}".replace(
                        f"{folder}/", ""
                    )
                else:
                    lack = (
                        "wrote no results to {out}" if self._template.has("{out}") else "printed no results"
                    )
                    complaint = f"{subject} ended with status 0, but {lack}.{ended.last_lines} {self._advice}"
                    silent += [] if answers else [(given, seconds, complaint) for given in images.values()]
                    self._has_answered |= bool(answers)
                    yield from answers
                    return
        # Waiting for it to hang again would only take longer.
        if not self._is_for_one or (ended.stopped and not self._has_answered):
            raise SamesightError(complaint)
        yield first.place, Failure(complaint, of_the_model=True)

    def _results(self, folder: Path, stdout: Path, images: Mapping[str, Given]) -> Results | None:
        name, first = next(iter(images.items()))
        infos = {image_id(name): given.info for name, given in images.items()}
        made = folder / OUT if self._template.has("{out}/") else None
        source = outputs.written(folder / WRITTEN, infos, made) if self._template.has("{out}") else stdout
        if source is None:
            return None
        if (
            values := by_image.in_folder(source) if source.is_dir() else by_image.in_file(source, infos)
        ) is not None:
            # One that it was not given is refused with the others' results.
            return Results(
                by_image={
                    key: self._result_of(value, infos.get(key, first.info)) for key, value in values.items()
                }
            )
        if source.is_file() and (source == stdout or (self._is_for_one and not has_sidecar(source))):
            text = outputs.text_of(source)
            if self._is_for_one and outputs.is_yolo(text):
                source = folder / "printed"
                source.mkdir()
                (source / f"{Path(name).stem}.txt").write_text(text, "utf-8")
            elif (value := outputs.json_among(text)) is None:
                if text.strip() or source != stdout:
                    raise SamesightError(
                        f"they are neither JSON nor YOLO's lines: {text.strip()[-200:]!r}. {self._advice}"
                    )
                return None
            elif self._is_for_one and not outputs.is_document(value):
                self._writes_lines |= outputs.has_object_lines(text)
                return Results(by_image={image_id(name): self._result_of(value, first.info)})
            else:
                source = folder / "printed.json"
                source.write_text(json.dumps(value))
        self._writes_lines |= source.is_dir()
        results = load_results(source, infos)
        notes = [note.replace(str(source), "The program's output") for note in results.notes]
        # With nothing in it, no format was read.
        return replace(results, notes=notes if results.by_image else [])

    def _shared_out(
        self, results: Results, images: Mapping[str, Given], seconds: float
    ) -> Iterator[tuple[int, Seen | Failure]]:
        by_id = {image_id(name): given for name, given in images.items()}
        for stranger in results.by_image.keys() - by_id.keys():
            raise SamesightError(
                f"they are of an image {stranger!r:.60}, which it was not given. "
                f"Name each image by its file, as in {next(iter(images))!r}."
            )
        self.labels, self.precision = self.labels | dict(results.labels), results.precision
        self.notes |= dict.fromkeys(results.notes)
        self.doubts |= dict.fromkeys(results.doubts)
        self.rough = self.rough or results.rough
        if results.omissions:
            pairs = zip(results.omissions[1:], (self.omissions or Omissions())[1:], strict=True)
            self.omissions = Omissions(None, *map(any, pairs))
        nothing = None if results.lists_every_image else task_of(results.kind).nothing()
        self.omits_empty |= nothing is not None or self._writes_lines
        for key, given in by_id.items():
            result = results.by_image.get(key, nothing)
            if result is None or key in results.failures:
                why = results.failures.get(key, "They list its other images.")
                yield given.place, Failure(f"{self.name} has no results for {given.info.path}. {why}", False)
            else:
                yield given.place, Seen(result, given.info, seconds)
