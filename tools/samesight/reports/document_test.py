import json

from samesight.reports.document import report, to_json
from samesight.testing.sample_verdicts import detections_verdict


def test_version_1_keeps_its_keys_and_their_meaning():
    document = json.loads("".join(report(detections_verdict(skipped={9: "torn"}))))
    expected = {
        "format": "samesight-report",
        "version": 1,
        "verdict": "different",
        "reasons": ["Something moved."],
        "notes": [],
        "kind": "detections",
        "precision": "bf16",
        "min_score": 0.5,
        "counts": {"agrees": 2, "borderline": 1, "differs": 1},
        "speedup": 4.0,
        "skipped": [{"id": 9, "message": "torn"}],
    }
    assert {key: document[key] for key in expected} == expected
    assert document["candidate"]["timing"] == {
        "compile_s": 12,
        "warmup_s": 0.25,
        "median_s": 0.125,
        "images_per_s": 8,
    }
    assert [image["id"] for image in document["images"]] == [3, 2, 1]
    assert document["images"][0]["differences"] == [
        {
            "outcome": "differs",
            "difference": "moved",
            "text": "cat moved by 10 px",
            "class": 0,
            "errors": {"box": 10, "score": 0},
            "reference": {"category_id": 0, "bbox": [10, 0, 20, 60], "score": 0.9},
            "candidate": {"category_id": 0, "bbox": [20, 10, 20, 40], "score": 0.9},
        }
    ]


def test_numbers_that_json_lacks_are_null():
    assert to_json({"a": [float("nan"), (float("inf"), 1.5)]}) == '{"a":[null,[null,1.5]]}'
