import itertools
import threading

import numpy as np
import pytest

from samesight.base import registry
from samesight.base.errors import SamesightError
from samesight.inputs.settings import Settings
from samesight.models.types import Model
from samesight.runners.base import Target
from samesight.sides import pipeline
from samesight.sides.pipeline import Pipeline
from samesight.testing.toy_runners import FunctionGraph
from testkit.toy_images import write_images

# Only a test that fails waits this long.
GIVE_UP_S = 30
COUNT = 12


@pytest.fixture(autouse=True)
def function_runner(monkeypatch):
    monkeypatch.setitem(
        registry._TABLE["runners"], "function", "samesight.testing.toy_runners:FunctionRunner"
    )


@pytest.fixture
def paths(tmp_path):
    """Each image is one pixel wider than its id."""
    return dict(enumerate(write_images(tmp_path, [(key + 1, 4) for key in range(COUNT)])))


def key_of(image):
    return image.shape[3] - 1


def tell_key(image):
    return {"key": np.array(key_of(image))}


def around(function, streams=1):
    model = Model("toy", FunctionGraph(function), Settings(decoder="tensors"), stated={"scale": 255})
    return Pipeline(model, Target("function", "fp32", "cpu", threads=2, streams=streams))


def keys_seen(results):
    return {key: int(result.arrays["key"]) for key, result in results.by_image.items()}


def test_the_next_image_is_decoded_while_this_one_runs_and_no_further(paths, monkeypatch):
    opened = {path: threading.Event() for path in paths.values()}
    open_image = pipeline.open_image
    monkeypatch.setattr(pipeline, "open_image", lambda path, _: (opened[path].set(), open_image(path))[1])

    def wait_for_next(image):
        following = [opened[path] for path in list(paths.values())[key_of(image) + 1 :]]
        assert not following or following[0].wait(GIVE_UP_S)
        assert not any(event.is_set() for event in following[1:])
        return tell_key(image)

    results = around(wait_for_next).record(paths)
    assert (results.failures, len(results.by_image)) == ({}, COUNT)


def test_streams_run_side_by_side_and_each_result_stays_with_its_image(paths):
    both = threading.Barrier(2, timeout=GIVE_UP_S)

    calls = itertools.count()

    def in_pairs(image):
        if next(calls):
            both.wait()
        return tell_key(image)

    assert keys_seen(around(in_pairs, streams=2).record(paths, warm_up=True)) == {key: key for key in paths}


def test_a_runtimes_first_call_is_made_alone(paths):
    calls, another_began = itertools.count(), threading.Event()
    overlapped = []

    def watch(image):
        if next(calls):
            another_began.set()
        else:
            overlapped.append(another_began.wait(0.5))
        return tell_key(image)

    assert len(list(around(watch, streams=4).see(paths.values()))) == COUNT
    assert overlapped == [False]


@pytest.mark.parametrize("streams", [1, 2])
@pytest.mark.parametrize("bad", [[0], [5], [COUNT - 1], list(range(COUNT - 1))], ids=str)
def test_bad_images_are_named_and_the_others_kept(paths, bad, streams):
    for key in bad:
        paths[key].write_bytes(paths[key].read_bytes()[:45])
    results = around(tell_key, streams).record(paths, warm_up=True)
    assert keys_seen(results) == {key: key for key in paths if key not in bad}
    assert [str(paths[key]) in results.failures[key] for key in bad] == [True] * len(bad)


@pytest.mark.parametrize("bad", [0, 7])
def test_an_image_that_the_model_fails_on_is_named_and_the_others_kept(paths, bad):
    def fussy(image):
        if key_of(image) == bad:
            raise RuntimeError("too odd")
        return tell_key(image)

    results = around(fussy).record(paths, warm_up=True)
    assert results.by_image.keys() == paths.keys() - {bad}
    assert f"toy failed on {paths[bad]}, given as [1, 3, 4, {bad + 1}]: too odd" in results.failures[bad]


def test_a_model_that_fits_no_image_stops_early_with_one_error(paths):
    tried = []

    def hopeless(image):
        tried.append(image)
        raise RuntimeError("shapes differ")

    paths[0].write_text("no image")
    with pytest.raises(SamesightError, match=r"1\.png.*shapes differ"), around(hopeless) as running:
        running.record(paths)
    assert len(tried) < COUNT - 1
    assert running.runner.closed


def test_no_readable_image_is_an_error(paths):
    paths[0].write_text("no image")
    with pytest.raises(SamesightError, match=r"0\.png is not a"):
        around(tell_key).record({0: paths[0]})


def test_an_image_that_fails_in_any_round_has_no_result(paths):
    calls = iter(range(2 * COUNT))

    def tires(image):
        if next(calls) == COUNT + 3:
            raise RuntimeError("out of memory")
        return tell_key(image)

    results = around(tires).record(paths, rounds=2)
    assert (results.failures.keys(), results.by_image.keys()) == ({3}, paths.keys() - {3})


def test_results_say_how_they_were_made_and_leave_out_the_warm_up(paths):
    results = around(tell_key).record(paths, rounds=2, warm_up=True)
    assert (results.name, results.device, results.precision) == ("toy on function:fp32", "cpu", "fp32")
    assert (results.images[6].width, results.images[6].height) == (7, 4)
    assert len(results.timing.image_s) == 2 * COUNT
