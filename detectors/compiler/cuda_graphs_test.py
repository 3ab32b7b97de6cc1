"""What the CUDA graphs must keep to, with stand-ins that have torch's and CUDA's limits."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from unittest import mock

import pytest
import torch

from detectors.compiler import cuda_graphs
from detectors.compiler.cuda_graphs import MOST_GRAPHS, CudaGraphs, most_images
from detectors.compiler.target import Target
from detectors.config.schema import Config


@pytest.fixture
def replayed(monkeypatch):
    """Makes a function that runs a model of its own on an image of a given width."""
    capturing = threading.Lock()

    class Graph:
        def pool(self):
            return None

        def replay(self):
            assert self.workspace is self.stream.workspace, "another graph has freed its workspace"

        def __del__(self):
            self.stream.workspace = object()

    @contextmanager
    def capture(graph, pool, stream, capture_error_mode):
        graph.stream, graph.workspace = stream, stream.workspace
        assert capturing.acquire(blocking=False), "two captures at once"
        time.sleep(0.002)
        yield
        capturing.release()

    def synchronize(device):
        assert not capturing.locked(), "the whole device is synchronised during a capture"

    stand_ins = {"CUDAGraph": Graph, "graph": capture, "synchronize": synchronize}
    stand_ins |= dict.fromkeys(("Stream", "Event", "current_stream"), lambda *_: mock.Mock())
    stand_ins |= dict.fromkeys(("device", "stream"), nullcontext)
    for name, stand_in in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(cuda_graphs, "_staged", lambda values: values)

    def model():
        graphs = CudaGraphs(lambda inputs: inputs[:1], [], Target("cpu", "fp32", "torch"), 1)
        return lambda width: graphs(torch.zeros(1, 1, width, 3), torch.ones(1, 2))[0].shape[2]

    return model


def test_no_graph_outlives_its_workspace(replayed):
    widths = [*range(MOST_GRAPHS + 1, 0, -1), 2, 3]
    assert list(map(replayed(), widths)) == widths


def test_two_models_on_two_threads_capture_in_turn(replayed):
    widths = list(range(9, 0, -1))
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda run: list(map(run, widths)), [replayed(), replayed()])) == [widths] * 2


def test_no_tensor_of_a_part_needs_more_than_32_bits():
    coco = Config(mask_on=True)
    assert most_images(coco) == 32
    crowded = replace(coco, num_classes=1203, detections_per_image=2000)
    assert most_images(crowded) == 2**31 // (2000 * 28 * 28 * 256)
    assert most_images(replace(coco, num_classes=30_000)) == 2**31 // (30_000 * 1000 * 16)
