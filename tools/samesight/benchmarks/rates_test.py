"""The small twin of `verdict_rates`, on a make-believe detector."""

import json

import pytest

from samesight.benchmarks import faults, gates
from samesight.benchmarks.rates import error_rates
from samesight.benchmarks.recordings import Recordings
from samesight.tasks.detections.coco import to_coco
from samesight.testing.scenes import detect


@pytest.fixture
def map_gate(tmp_path):
    rows = to_coco(detect(images=24).by_image)
    truth = {
        "images": [{"id": key} for key in range(24)],
        "categories": [{"id": label} for label in range(6)],
        "annotations": [
            row | {"id": index + 1, "area": 1, "iscrowd": 0}
            for index, row in enumerate(rows)
            if row["score"] > 0.5
        ],
    }
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    return gates.MapGate(tmp_path / "truth.json", contiguous=False)


def test_each_check_is_wrong_where_it_is_known_to_be(map_gate):
    reference, port = detect(images=24), detect(images=24, noise=1)
    recordings = Recordings(reference, {"exact": reference, "bf16": port}, {"taken for a fault": reference})
    changes = {name: faults.IN_DETECTIONS[name] for name in ("scores squashed twice", "class ids off by one")}
    rates = error_rates(recordings, {}, changes, {"allclose": gates.allclose, "mAP": map_gate}, subsets=3)
    wrong = {rate.case: rate.wrong for rate in rates}
    assert wrong["exact"] == wrong["class ids off by one"] == {"samesight": 0, "allclose": 0, "mAP": 0}
    assert wrong["taken for a fault"] == {"samesight": 1, "allclose": 1, "mAP": 1}
    assert (wrong["bf16"]["samesight"], wrong["bf16"]["allclose"]) == (0, 1)
    assert wrong["scores squashed twice"]["samesight"] == 0


def test_the_map_gate_is_blind_to_scores_that_keep_their_order(map_gate):
    reference = detect(images=24)
    assert map_gate(reference, faults.IN_DETECTIONS["scores squashed twice"](reference))
