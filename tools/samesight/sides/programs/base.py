"""What every program has: a name, the files that it is made of, and an answer for each image."""

import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image
from typing_extensions import Self

from samesight.base.errors import SamesightError
from samesight.base.reading import protect
from samesight.core.results import Answer, ImageInfo, Omissions, Result, Results
from samesight.inputs.images import ImageFile, open_image, thumbnail
from samesight.inputs.sources import LocalCopies
from samesight.sides.failures import Failure
from samesight.sides.pipeline import Seen
from samesight.sides.programs.saved_tensors import Call, Splice, read_calls, read_loaded, write_splices
from samesight.tasks.answers import as_program_answer

RUNNER = "program"
Answers = Generator[tuple[int, Seen | Failure], None, None]
"""Each file's index and outcome, in any order."""


class Given(NamedTuple):
    """An image that could be read, as a file of this machine."""

    place: int
    path: Path
    info: ImageInfo


class Variant(NamedTuple):
    """Another way to run a program. If the difference goes away in it, that is a cause."""

    id: str
    text: str
    settings: Mapping[str, str]
    """Those that select it."""
    applied: Callable[[], AbstractContextManager[None]]


class Program(ABC):
    """A context manager. None of the user's code runs before it is entered."""

    takes = frozenset({"labels"})
    """The settings and options that mean something to it."""
    stays_loaded = True
    """Whether a call costs no more than its images do."""

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        self.name, self.options = name, options
        self.main_file: Path | None = None
        """The one beside which its other files are looked for in another checkout."""
        self.is_remote = False
        self.device = "this machine"
        self.precision: str | None = None
        self.labels: dict[int, str] = {}
        """Those that came with its results."""
        self.known_labels: Mapping[int, str] = options.get("labels", {})
        """For results that give only the names of their classes."""
        self.notes: dict[str, None] = {}
        self.doubts: dict[str, None] = {}
        self.omissions: Omissions | None = None
        self.rough = ""
        self.omits_empty = False
        """Whether its format cannot tell an image with no objects from one that it skipped."""
        self.load_s = 0.0
        self.loaded: set[Path] = set()
        """The models' files that it was seen to give to a runtime."""
        self._kind: str | None = None
        self._tensors: Path | None = None
        """The folder for them, while it is watched."""
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        started = time.perf_counter()
        with self._resources:
            self._open()
            protect(self.files(), self.name)
            self._resources = self._resources.pop_all()
        self.load_s = time.perf_counter() - started
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    @abstractmethod
    def _open(self) -> None:
        """What must be closed again goes in `_resources`."""

    @abstractmethod
    def _answers(self, files: Sequence[ImageFile]) -> Answers: ...

    @abstractmethod
    def files(self) -> Iterable[Path]:
        """Those of this machine that it is made of, as far as is known by now."""

    @abstractmethod
    def fingerprint(self) -> Any:
        """Plain JSON that says what is run, and is the same in every checkout. It runs nothing."""

    def remote_digests(self) -> Sequence[str]:
        """Of the files that it is made of on another machine."""
        return ()

    def watched(
        self, file: ImageFile, splices: Iterable[Splice] = (), after: Sequence[ImageFile] = ()
    ) -> tuple[Seen | Failure, list[Call]]:
        """One image, and the tensors of the networks that ran on it, as far as those can be seen.

        after: images that it gets first. A command gets them in the same call, so their tensors may be there too.
        """
        if self.stays_loaded:
            list(self.see(after))
        files = [file] if self.stays_loaded else [*after, file]
        with tempfile.TemporaryDirectory() as folder:
            self._tensors = Path(folder)
            write_splices(self._tensors, splices)
            try:
                seen = dict(self.see(files))[len(files) - 1]
            finally:
                self._tensors = None
            self.loaded |= set() if self.is_remote else read_loaded(Path(folder))
            return seen, read_calls(Path(folder))

    def substituted(self, file: Path, contents: bytes) -> AbstractContextManager[None]:
        """Meanwhile it finds these contents in that file of its own, if it names the file in a way that we can lead."""
        raise SamesightError(f"{self.name} cannot be given another {file.name}.")

    def variants(self) -> Iterable[Variant]:
        return ()

    def see(self, files: Sequence[ImageFile]) -> Answers:
        with closing(self._answers(files)) as answers:
            for place, answer in answers:
                if isinstance(answer, Seen):
                    self._kind = self._kind or answer.result.kind
                    if answer.result.kind != self._kind:
                        message = (
                            f"{self.name} gave {answer.result.kind} for {files[place]}, and {self._kind} before. "
                            "Give one kind of result for every image."
                        )
                        yield place, Failure(message, of_the_model=True)
                        continue
                yield place, answer

    def _result_of(self, value: Any, image: ImageInfo) -> Result:
        """From what it returned or printed for one image."""
        return self._kept(as_program_answer(value, (image.width, image.height), self.known_labels))

    def _kept(self, answer: Answer) -> Result:
        self.labels |= answer.labels
        self.notes |= dict.fromkeys(answer.notes)
        return answer.result

    def origin(self) -> Results:
        """What its results say of how they were made, with no image yet."""
        return Results(
            by_image={},
            name=self.name,
            labels=self.options.get("labels") or self.labels,
            model=self.name,
            runner=RUNNER,
            device=self.device,
            precision=self.precision,
            notes=tuple(self.notes),
            omissions=self.omissions,
            doubts=tuple(self.doubts),
            rough=self.rough,
            files=frozenset(self.files()),
        )


def read(place: int, file: ImageFile, folder: Path) -> tuple[Given, Image.Image] | Failure:
    """folder: for a copy, if the file is not on this machine."""
    try:
        path = LocalCopies({0: file}, folder)[0].absolute()
        image = open_image(path)
    except SamesightError as error:
        return Failure(str(error), of_the_model=False)
    where = str(path if isinstance(file, Path) else file)
    return Given(place, path, ImageInfo(*image.size, where, thumbnail=thumbnail(image))), image


def one_by_one(files: Sequence[ImageFile]) -> Iterator[tuple[int, tuple[Given, Image.Image] | Failure]]:
    for place, file in enumerate(files):
        with tempfile.TemporaryDirectory() as folder:
            yield place, read(place, file, Path(folder))
