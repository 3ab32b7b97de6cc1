"""A Ray cluster on loopback, with a head that only coordinates and two nodes that each claim a CPU and a GPU."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from samesight.datasets.cluster import unreported_start

_STORE_BYTES = 200_000_000


@contextmanager
def two_nodes() -> Iterator[tuple[Any, list[Any]]]:
    """Gives the cluster and the two nodes."""
    with unreported_start(), patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            # So that a dead node is noticed in seconds.
            checks = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0}
            cluster.add_node(
                num_cpus=0, object_store_memory=_STORE_BYTES, include_dashboard=False, _system_config=checks
            )
            yield (
                cluster,
                [
                    cluster.add_node(num_cpus=1, num_gpus=1, object_store_memory=_STORE_BYTES)
                    for _ in range(2)
                ],
            )
        finally:
            cluster.shutdown()
