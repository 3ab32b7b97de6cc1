"""The interface that every runner has."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from typing_extensions import Self

from samesight.base.arrays import Array
from samesight.core.plan import Plan, Sensitivity
from samesight.models.types import Graph

PRECISIONS: tuple[str, ...] = ("fp32", "bf16", "fp16")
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
    batch: int = 1
    """How many images are in one input."""

    def __str__(self) -> str:
        return f"{self.runner}:{self.precision}"

    def label(self, stored: str | None) -> str:
        """For a model that is stored in this precision. fp32 only means that the runner lowers nothing."""
        return f"{self.runner}:int8" if (self.precision, stored) == ("fp32", "int8") else str(self)


class Runner(ABC):
    """A context manager from arrays to arrays."""

    graphs: ClassVar[tuple[type, ...]]
    """The kinds of graph that it runs."""
    limits: ClassVar[str] = "it takes other kinds of model"
    """Why `takes` may say no."""
    devices: ClassVar[tuple[str, ...]] = ("cpu",)
    """The kinds that it computes on: "cpu", "cuda", or its own kind, which is also the name of Ray's resource."""
    precisions: ClassVar[tuple[str, ...]] = ("fp32",)
    """Those that it can run a float32 graph in, the default first. For int8 it has `calibrate`."""
    mixes: ClassVar[tuple[str, ...]] = ()
    """The precisions that it can mix with fp32. For those it has `sensitivity`, and follows `plan`."""
    has_streams: ClassVar[bool] = False
    """Whether `run` may be called from `target.streams` threads at once."""
    has_batches: ClassVar[bool] = False
    """Whether an input may hold several images."""
    has_inner_tensors: ClassVar[bool] = False
    """Whether it runs any subgraph as it would inside the whole graph, so that `explain` can look at its layers."""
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
    def check(cls, device: str, precision: str) -> bool:
        """Whether the hardware has this precision natively. Raises `SamesightError` if it cannot be run at all."""
        return True

    @classmethod
    def default_precision(cls, graph: Graph) -> str:
        return graph.precision if cls.runs_as_stored(graph) else cls.precisions[0]

    @classmethod
    def for_graph(cls, graph: Graph) -> type["Runner"]:
        """The class that runs this graph under the runner's name."""
        return cls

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

    @property
    def opens_quickly(self) -> bool:
        """Whether a second one, on other CPU threads, would compute the same with nothing to build or calibrate."""
        return False

    def calibrate(self, batches: Iterable[Sequence[Array]]) -> None:
        """A runner that has int8 is shown the inputs of some images, before anything is prepared."""
        raise NotImplementedError

    def sensitivity(self, batches: Sequence[Sequence[Array]]) -> list[Sensitivity]:
        """What the target's precision does to each layer on these inputs, in the graph's order."""
        raise NotImplementedError

    def prepare(self, inputs: Sequence[Array]) -> None:  # noqa: B027
        """Compile or load whatever these inputs need. It is called before each run, and timed apart from it."""

    @abstractmethod
    def run(self, inputs: Sequence[Array]) -> dict[str, Array]:
        """The outputs by name, in the graph's order, for inputs that were prepared. The caller owns them."""

    def notes(self) -> list[str]:
        """What `bench` should say of the runs so far, such as which operators had no fast kernel."""
        return []

    def close(self) -> None:  # noqa: B027
        """Frees what it holds."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
