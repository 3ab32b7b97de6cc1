import gzip
import json
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from samesight import compare
from samesight.base.errors import SamesightError
from samesight.core.results import Omissions, Results
from samesight.tasks.classes.result import Classes
from samesight.tasks.detections.result import Detections
from samesight.tasks.segmentation.result import SegmentationMap
from samesight.tasks.store import load_results, save_results
from samesight.tasks.tensors.result import Tensors
from samesight.testing.sample_results import KINDS, sample_results

VERSION_1 = Path(__file__).parents[1] / "testing/version_1"


def contents(results):
    plain = {
        field.name: getattr(results, field.name)
        for field in fields(results)
        if field.name not in ("name", "files")
    }
    return plain | {
        "by_image": {key: [getattr(x, slot) for slot in x.__slots__] for key, x in results.by_image.items()}
    }


@pytest.fixture(scope="module")
def round_trip(tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "results.json"

    def round_trip(result):
        save_results(Results(by_image={1: result}), path)
        return load_results(path).by_image[1]

    return round_trip


@pytest.mark.parametrize("kind", KINDS)
def test_files_of_version_1_still_open(kind):
    np.testing.assert_equal(
        contents(load_results(VERSION_1 / f"{kind}.json")), contents(sample_results(kind))
    )


@pytest.mark.parametrize("name", ["a.json", "a.json.gz"])
@pytest.mark.parametrize("kind", KINDS)
def test_everything_known_about_a_run_is_kept(tmp_path, kind, name):
    save_results(sample_results(kind), tmp_path / name)
    np.testing.assert_equal(contents(load_results(tmp_path / name)), contents(sample_results(kind)))


@given(st.integers(0, 4), st.data())
def test_detections_round_trip(round_trip, count, data):
    found = Detections(
        data.draw(arrays(float, (count, 4), elements=st.floats(-1e4, 1e4))),
        data.draw(arrays(float, count, elements=st.floats(0, 1) | st.just(np.nan))),
        data.draw(arrays(np.int32, count)),
        data.draw(st.none() | arrays(bool, (count, 3, 5))),
    )
    loaded = round_trip(found)
    np.testing.assert_allclose(loaded.boxes, found.boxes, rtol=0, atol=1.1e-4)
    np.testing.assert_allclose(loaded.scores, found.scores, rtol=0, atol=1e-8)
    np.testing.assert_array_equal(loaded.classes, found.classes)
    assert loaded.masks == (found.masks or None)


@given(arrays(np.float32, st.integers(1, 9), elements=st.floats(0, 1, width=32) | st.just(np.nan)))
def test_classes_keep_every_bit_of_fp32(round_trip, probabilities):
    loaded = round_trip(Classes(probabilities))
    np.testing.assert_array_equal(loaded.probabilities.astype(np.float32), probabilities)


@given(
    arrays(int, array_shapes(min_dims=2, max_dims=2), elements=st.sampled_from([-1, 0, 1, 255, 2**31 - 1]))
)
def test_maps_round_trip(round_trip, classes):
    np.testing.assert_array_equal(round_trip(SegmentationMap(classes.T)).classes, classes.T)


@given(
    arrays(st.sampled_from(["?", "u1", "i8", "f2", ">f4", "f8"]), array_shapes(min_dims=0, min_side=0)),
    st.text(),
)
def test_tensors_keep_type_shape_and_values(round_trip, values, name):
    np.testing.assert_array_equal(round_trip(Tensors({name: values.T})).arrays[name], values.T, strict=True)


def test_a_map_keeps_its_near_ties(round_trip):
    assert round_trip(SegmentationMap([[0]], np.float32(0.25))).near_ties == 0.25


def test_pycocotools_reads_what_we_write(tmp_path):
    bitmap = np.tri(3, 4, dtype=bool)
    save_results(
        Results(by_image={12: Detections([[1, 0, 3, 2]], [0.75], [5], [bitmap])}), tmp_path / "a.json"
    )
    truth = COCO()
    truth.dataset = {"info": {}, "images": [{"id": 12}], "categories": [{"id": 5}]}
    truth.createIndex()
    [row] = truth.loadRes(str(tmp_path / "a.json")).imgToAnns[12]
    assert (row["category_id"], row["bbox"], row["score"]) == (5, [1, 0, 2, 2], 0.75)
    assert row["segmentation"]["counts"] == coco_mask.encode(np.asfortranarray(bitmap))["counts"].decode()


def test_the_sidecar_outlives_unpacking_and_reformatting(tmp_path):
    save_results(sample_results("detections"), tmp_path / "a.json.gz")
    # As jq and JavaScript do, write 1.0 as 1.
    rows = json.loads(
        gzip.decompress((tmp_path / "a.json.gz").read_bytes()),
        parse_float=lambda text: int(text[:-2]) if text.endswith(".0") else float(text),
    )
    (tmp_path / "a.json").write_text(json.dumps(rows, indent=2, sort_keys=True), newline="\r\n")
    assert load_results(tmp_path / "a.json").precision == "fp16"


@pytest.mark.parametrize(
    ("old", "new"),
    [("0.875", "0.8"), ("0.25", "1.25"), ('"image_id": 12', '"image_id": 13'), ('y_id": 1', 'y_id": 2')],
)
def test_a_sidecar_of_other_results_is_ignored_aloud(tmp_path, old, new):
    path = tmp_path / "a.json"
    save_results(sample_results("detections"), path)
    path.write_text(path.read_text().replace(old, new))
    results = load_results(path)
    assert results.precision is None
    assert "a.json.meta describes other results" in results.notes[0]


def test_naming_the_sidecar_points_to_the_list():
    with pytest.raises(SamesightError, match="Name the list beside it"):
        load_results(VERSION_1 / "detections.json.meta")


def one_map(**result):
    return {"images": [{"id": 1, "result": {"shape": [1, 2], "classes": [0], "lengths": [2]} | result}]}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "version 2.*Upgrade samesight"),
        ({"version": None}, "its version is None"),
        ({"format": "samesight-report"}, "does not hold results"),
        ({"kind": "poses"}, "'poses' is not a kind"),
        ({"images": [{"id": 1}]}, "'result' is missing"),
        ({"images": [{"id": 1}, {"id": "01"}]}, "two images have one id"),
        ({"timing": {"image_s": [], "total_s": 0}}, "times must be positive"),
        (one_map(lengths=[3]), "damaged"),
        (one_map(lengths=[10**12]), "over the limit of 150,000,000 pixels"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, change, cause):
    document = json.loads((VERSION_1 / "segmentation.json").read_bytes())
    (tmp_path / "a.json").write_text(json.dumps(document | change))
    with pytest.raises(SamesightError, match=rf"a\.json.*{cause}"):
        load_results(tmp_path / "a.json")


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "a.json").open("wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(SamesightError, match="over the limit of 1,024 MB"):
        load_results(tmp_path / "a.json")


def test_results_remember_that_their_program_gave_no_scores(tmp_path):
    found = {key: Detections([[key, 0, 90, 50 + 40 * key]], [1], [key]) for key in range(8)}
    save_results(Results(by_image=found, omissions=Omissions(scores=True)), tmp_path / "a.json")
    assert load_results(tmp_path / "a.json").omissions == Omissions(scores=True)
    assert compare(tmp_path / "a.json", found).status == "could not tell"
