"""The interface that every runner has."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from samesight.core.arrays import Array
from samesight.core.plan import Layer, Plan
from samesight.models.types import Graph

PRECISIONS = ("fp32", "bf16", "fp16")
"""Those that need no calibration."""


@dataclass(frozen=True)
class Target:
    """A runner by name, with its precision, device ("cpu", "cuda:N", "usb:N" or "pci:N") and CPU threads."""

    runner: str
    precision: str
    device: str
    threads: int
    streams: int = 1
    """How many images run at once, each on its share of the threads."""

    def __str__(self) -> str:
        return f"{self.runner}:{self.precision}"


class Runner(ABC):
    """A context manager from arrays to arrays."""

    graphs: ClassVar[tuple[type, ...]]
    """The kinds of graph that it runs."""
    limits: ClassVar[str] = "it takes other kinds of model"
    """Why `takes` may say no."""
    precisions: ClassVar[tuple[str, ...]] = PRECISIONS
    mixes: ClassVar[tuple[str, ...]] = ()
    """The precisions that it can mix with fp32. For those it has `survey`, and follows `plan`."""
    has_streams: ClassVar[bool] = False
    """Whether `run` may be called from `target.streams` threads at once."""
    built: bool = False
    """Whether `prepare` had to compile something that was not in the cache."""
    build_path: Path | None = None
    """The cached file that it runs, if any."""
    plan: Plan | None = None
    """Set before anything is prepared. It takes the place of `calibrate`."""
    draft: bool = False
    """Whether only its results matter, so that it may skip a build that changes its speed alone."""

    def __init__(self, graph: Graph, target: Target, free_axes: tuple[int, ...]) -> None:
        """free_axes: the input's axes whose length will vary, which are its height and width or none."""
        self.graph, self.target, self.free_axes = graph, target, free_axes

    @classmethod
    @abstractmethod
    def check(cls, device: str, precision: str) -> bool:
        """Whether the hardware has this precision natively. Raises `SamesightError` if it cannot be run at all."""

    @classmethod
    def takes(cls, graph: Graph) -> bool:
        return isinstance(graph, cls.graphs)

    @classmethod
    def runs_as_stored(cls, graph: Graph) -> bool:
        """Whether it can only run this graph in the graph's own precision."""
        return False

    @classmethod
    def own_device(cls, wanted: str | None) -> str | None:
        """A runner for another kind of device than CPUs and GPUs names one, or raises `SamesightError`."""
        return None

    @classmethod
    def can_build(cls, graph: Graph) -> bool:
        """Whether what it needs for this graph, beyond what `check` asks, is installed."""
        return True

    @classmethod
    def weight_bits(cls) -> int:
        """How many bits of an int8 weight it can multiply correctly on this machine."""
        return 8

    def calibrate(self, batches: Iterable[Sequence[Array]]) -> None:
        """A runner that has int8 is shown the inputs of some images, before anything is prepared."""
        raise NotImplementedError

    def survey(self, batches: Sequence[Sequence[Array]]) -> list[Layer]:
        """What the target's precision does to each layer on these inputs, in the graph's order."""
        raise NotImplementedError

    @abstractmethod
    def prepare(self, inputs: Sequence[Array]) -> None:
        """Compile or load whatever these inputs need. It is called before each run, and timed apart from it."""

    @abstractmethod
    def run(self, inputs: Sequence[Array]) -> dict[str, Array]:
        """The outputs by name, in the graph's order, for inputs that were prepared. The caller owns them."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class BackendGraph(ABC):
    """A graph of a backend's own kind. It brings its runners, which take the place of those of the same names."""

    @property
    @abstractmethod
    def runners(self) -> Mapping[str, type[Runner]]: ...

    @property
    def built_for(self) -> tuple[str, str] | None:
        """RUNNER:PRECISION and the device, if the user has compiled it already. That is how it runs by default."""
        return None

    @abstractmethod
    def fastest_first(self, device: str) -> Sequence[str]:
        """Each RUNNER:PRECISION that may be the default on "cpu" or "cuda"."""
