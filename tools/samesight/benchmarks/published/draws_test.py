"""The small twin of `verdict_rates`, on a toy detector whose own answers are the labels."""

import json
from functools import partial

import numpy as np
import pytest

import samesight
from samesight.benchmarks import faults, gates
from samesight.benchmarks.published import draws, recording
from samesight.benchmarks.published.average_precision import average_precision
from samesight.benchmarks.published.catalogue import Port, Published
from samesight.benchmarks.published.labelled import Labelled
from samesight.benchmarks.published.tables import loss_table, ports_table, rates_table
from samesight.inputs.images import find_images
from samesight.tasks.detections.coco import to_coco
from samesight.testing.scenes import detect
from testkit.toy_images import write_many
from testkit.toy_onnx import grid_detector


def labels_of(results):
    return {
        key: {
            "objects": [
                row | {"label": row["category_id"], "area": 1, "iscrowd": 0}
                for row in to_coco({key: found})
                if row["score"] > 0.5
            ]
        }
        for key, found in results.by_image.items()
    }


def test_the_true_ap_is_that_of_pycocotools(tmp_path):
    labels, port = labels_of(detect()), detect(noise=40)
    rows = [row for image in labels.values() for row in image["objects"]]
    document = {
        "images": [{"id": key} for key in labels],
        "categories": [{"id": label} for label in range(6)],
        "annotations": [row | {"id": number} for number, row in enumerate(rows, 1)],
    }
    (tmp_path / "truth.json").write_text(json.dumps(document))
    accuracy = samesight.compare(port, port, annotations=tmp_path / "truth.json").accuracy
    assert average_precision(labels, {}, port)(np.ones(20)) == pytest.approx(accuracy.reference.boxes["ap"])


def test_the_peers_are_wrong_where_they_are_known_to_be():
    reference, port = detect(), detect(noise=1)
    shifted = faults.IN_DETECTIONS["a one-pixel shift"](port)
    assert [gates.allclose(reference, x) for x in (reference, port)] == [True, False]
    assert [gates.fixed_thresholds(reference, x) for x in (port, shifted, detect(noise=80))] == [
        True,
        True,
        False,
    ]


def test_a_sound_port_and_a_faulty_one_get_their_rows(tmp_path, monkeypatch):
    model, paths = grid_detector(tmp_path / "toy.onnx"), find_images(write_many(tmp_path / "photos", 110))
    metric = partial(
        average_precision, labels_of(samesight.run(model, tmp_path / "photos", on="onnxruntime")), {}
    )
    ports = [Port("fp16", on="onnxruntime:fp16"), Port("darker", fault={"scale": 400})]
    monkeypatch.setattr(recording, "labelled", lambda *_: Labelled(paths, list(paths.values())[:2], metric))
    monkeypatch.setattr(recording, "ports_of", lambda *_: ports)
    study = recording.Study(Published("toy", "toy.onnx", "coco"), tmp_path, tmp_path, tmp_path / "kept", 1)
    found = list(draws.draws_of(study, 1, 1))
    answers = [(x.truth.is_sound, x.answers.get("check")) for x in found]
    assert answers == [(True, "same"), (True, "same"), (False, "different"), (False, None)]
    assert [x.with_labels for x in found[1::2]] == [pytest.approx(x.truth.loss, abs=3) for x in found[1::2]]
    assert loss_table(found).count("with labels") == 2
    assert "1 different" in ports_table(found)
    assert "100.0% (100.0% to 100.0%)" in rates_table(found)
