import pytest

from samesight import SamesightError
from samesight.datasets.allocation import allocate
from samesight.sides.side import Job

MIXED = [{"CPU": 0}, {"CPU": 8}, {"CPU": 32, "GPU": 4}, {"CPU": 12, "GPU": 2}, {"CPU": 4, "edgetpu": 1}]


def job(model="m.onnx", **given):
    absent = dict.fromkeys(["weights", "config", "on", "device", "threads", "streams"])
    return Job(model=model, settings={}, **absent | given)


@pytest.mark.parametrize(
    ("given", "actors", "requests", "device"),
    [
        ({}, 6, {"num_cpus": 6, "num_gpus": 1}, None),
        ({"on": "tensorrt:fp16", "threads": 16}, 2, {"num_cpus": 16, "num_gpus": 1}, None),
        ({"on": "EdgeTPU"}, 1, {"num_cpus": 4, "resources": {"edgetpu": 1}}, None),
        ({"on": "openvino:bf16"}, 14, {"num_cpus": 4}, "cpu"),
        ({"on": "litert", "threads": 1}, 56, {"num_cpus": 1}, "cpu"),
        ({"device": "cpu", "threads": 8}, 6, {"num_cpus": 8}, "cpu"),
    ],
)
def test_each_actor_takes_one_device(given, actors, requests, device):
    allocation = allocate(job(**given), MIXED)
    assert (allocation.actors, allocation.requests, allocation.device) == (actors, requests, device)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"device": "cuda"}, 'the resource "GPU"'),
        ({"on": "edgetpu"}, 'the resource "edgetpu"'),
        ({"threads": 9}, "has 9 CPUs"),
        ({"device": "cuda:1"}, "the cluster assigns them"),
    ],
)
def test_what_no_node_has_is_refused_and_not_waited_for(given, words):
    with pytest.raises(SamesightError, match=words):
        allocate(job(**given), [{"CPU": 8}])
