"""How many actors a cluster has room for, and which of Ray's resources each one takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from samesight.base.errors import SamesightError
from samesight.core.words import count_of
from samesight.sides.side import Job


@dataclass(frozen=True)
class Allocation:
    actors: int
    cpus: int
    resource: str | None
    """Ray's name for the device, of which each actor takes one."""
    device: str | None
    """As the actors' `--device`."""

    @property
    def requests(self) -> dict[str, Any]:
        own = {"resources": {self.resource: 1}} if self.resource else {}
        return {"num_cpus": self.cpus, **({"num_gpus": 1} if self.resource == "GPU" else own)}

    def describe(self, actors: int) -> str:
        device = f" and one {self.resource}" if self.resource else ""
        return f"{count_of(actors, 'actor')}, each with {count_of(self.cpus, 'CPU')}{device}"


def needed_device(job: Job, has_gpus: bool) -> str | None:
    device = (job.device or "").strip().lower()
    if ":" in device:
        raise SamesightError(
            f"--device {job.device} names one device, and with --ray the cluster assigns them. Leave it out."
        )
    kinds = job.kinds_of_device() if job.on or has_gpus else ["cpu"]
    if not {"cpu", "cuda"} & set(kinds):
        return kinds[0]
    return "GPU" if device in ("cuda", "gpu") or (has_gpus and not device and "cuda" in kinds) else None


def allocate(job: Job, nodes: Sequence[Mapping[str, float]]) -> Allocation:
    """nodes: the resources of each. Without `threads`, a node's CPUs are shared out among its devices, if any."""
    resource = needed_device(job, any(node.get("GPU") for node in nodes))
    able = [(int(node.get("CPU", 0)), int(node.get(resource, 0)) if resource else None) for node in nodes]
    able = [(cpus, devices) for cpus, devices in able if cpus >= max(job.threads or 1, 1) and devices != 0]
    if not able:
        wanted = count_of(job.threads or 1, "CPU") + (f' and the resource "{resource}"' if resource else "")
        raise SamesightError(
            f"no node of the Ray cluster has {wanted}. Check `ray status`, --threads and --device."
        )
    each = job.threads or max(min(cpus // (devices or 1) for cpus, devices in able), 1)
    actors = sum(min(cpus // each, devices or cpus) for cpus, devices in able)
    # Without a claim on a GPU, an actor must not take one that it happens to see.
    return Allocation(actors, each, resource, job.device if resource else job.device or "cpu")
