"""Whatever `run` writes is read again, past the limit for other tools' files and in flat memory."""

import gzip
import json
import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import samesight
from samesight import SamesightError
from samesight.core.results import Results
from samesight.datasets import parts
from samesight.tasks import long_lists, store
from samesight.tasks.dense.result import DenseMap
from samesight.tasks.detections.coco import to_coco
from samesight.tasks.store import load_results, save_results
from samesight.tasks.tensors.result import Tensors
from samesight.testing.scenes import detect

SIDE, LIMIT = 96, 100_000
KINDS = {
    "tensors": lambda plane: Tensors({"y": plane}),
    "dense": lambda plane: DenseMap(plane, "depth"),
}


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    for module in ("core.result_file", "tasks.store", "tasks.long_lists"):
        monkeypatch.setattr(f"samesight.{module}.MAX_RESULTS_BYTES", LIMIT)
    monkeypatch.setattr(store, "_MOST_HELD", LIMIT)
    monkeypatch.setattr(long_lists, "_LONG", LIMIT // 4)
    monkeypatch.setattr(parts, "_MOST_BYTES", LIMIT)


def planes(count):
    y, x = np.mgrid[:SIDE, :SIDE]
    for key in range(count):
        across, down, phase = np.random.default_rng(key).uniform(0.03, 0.1, 3)
        yield (2 + np.sin(x * across + 60 * phase) * np.cos(y * down)).astype(np.float32)


def maps(kind, count, change=np.asarray):
    by_image = {key: KINDS[kind](change(plane)) for key, plane in enumerate(planes(count))}
    return Results(by_image=by_image, precision="fp32", labels={0: "café"})


@pytest.mark.parametrize(
    "where", ["{}/a.json", "{}/a.json.gz", "memory://{}/a.json", "memory://{}/a.json.gz"]
)
def test_a_long_file_is_read_from_anywhere(tmp_path, where):
    results, name = maps("tensors", 8), where.format(tmp_path)
    save_results(results, name)
    assert samesight.compare(results, name).same
    loaded = pickle.loads(pickle.dumps(load_results(name)))
    np.testing.assert_array_equal(loaded.by_image[7].arrays["y"], results.by_image[7].arrays["y"])


@pytest.mark.parametrize(
    "spelling", [{"sort_keys": True, "indent": 4}, {"separators": ",:", "ensure_ascii": False}]
)
def test_a_long_file_may_be_reformatted_and_written_over_itself(tmp_path, spelling):
    path, results = tmp_path / "a.json", maps("tensors", 8)
    save_results(results, path)
    path.write_text(json.dumps(json.loads(path.read_text()), **spelling), "utf-8-sig", newline="\r\n")
    loaded = load_results(path)
    save_results(loaded, path)
    assert loaded.labels == {0: "café"}
    assert samesight.compare(loaded, results).same
    assert samesight.compare(path, results).same


def test_a_short_file_may_be_in_utf16(tmp_path):
    path, results = tmp_path / "a.json", maps("dense", 1)
    save_results(results, path)
    path.write_text(path.read_text(), "utf-16")
    assert samesight.compare(path, results).same


def test_damage_late_in_a_long_file_is_named(tmp_path):
    path = tmp_path / "a.json"
    save_results(maps("tensors", 8), path)
    text = path.read_text()
    path.write_text('"<f8"'.join(text.rsplit('"<f4"', 1)))
    with pytest.raises(SamesightError, match=r"a\.json is damaged"):
        samesight.compare(path, path)
    path.write_text(text[:-9000])
    with pytest.raises(SamesightError, match=r"a\.json is not valid JSON"):
        load_results(path)


def test_a_result_that_could_not_be_read_again_is_not_written(tmp_path):
    with pytest.raises(SamesightError, match="result of image 1 is over the limit"):
        save_results(Results(by_image={1: Tensors({"y": np.zeros(LIMIT)})}), tmp_path / "a.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("kind", "name"), [("tensors", "json"), ("dense", "json.gz")])
def test_memory_does_not_grow_with_a_file(tmp_path, monkeypatch, kind, name):
    monkeypatch.setattr("samesight.base.long_json._CHUNK", LIMIT)
    # The page and the sample of values have budgets of their own.
    monkeypatch.setattr("samesight.tasks.dense.weighing._MOST_SAMPLED", 20)
    monkeypatch.setattr("samesight.reports.html._DRAWN_BYTES", LIMIT // 4)

    def peak(count):
        paths = [tmp_path / f"{side}.{name}" for side in "ab"]
        for path, change in zip(paths, (np.asarray, np.fliplr), strict=True):
            save_results(maps(kind, count, change), path)
        tracemalloc.start()
        try:
            verdict = samesight.compare(*paths)
            samesight.write_reports(verdict, json=tmp_path / "report.json", html=tmp_path / "report.html")
            assert (verdict.status, len(verdict.findings)) == ("different", count)
            assert [cause.id for cause in verdict.causes] == [
                "output_layout" if kind == "tensors" else "mask_flip"
            ]
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(4)
    assert peak(80) - peak(40) < 40 * (2 * SIDE * SIDE * 4) / 5


@pytest.fixture(scope="module")
def masked():
    return detect(images=60, with_masks=True)


@pytest.mark.parametrize("where", ["{}/a.json", "{}/a.json.gz", "memory://{}/a.json"])
def test_a_long_list_with_masks_is_read_by_its_sidecar(tmp_path, masked, where):
    assert len(json.dumps(to_coco(masked.by_image))) > LIMIT
    save_results(replace(masked, precision="fp16"), name := where.format(tmp_path))
    loaded = load_results(name)
    assert (loaded.precision, to_coco(loaded.by_image)) == ("fp16", to_coco(masked.by_image))
    assert samesight.compare(masked, name).same


@pytest.mark.parametrize(("name", "pack"), [("a.json", bytes), ("a.json.gz", gzip.compress)])
def test_a_list_that_its_sidecar_does_not_describe_is_held_to_the_limit(tmp_path, masked, name, pack):
    save_results(masked, tmp_path / name)
    (tmp_path / name).write_bytes(pack(json.dumps(to_coco(masked.by_image)[1:]).encode()))
    with pytest.raises(SamesightError, match="over the limit"):
        load_results(tmp_path / name)
