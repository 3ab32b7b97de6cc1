import base64
import gzip
import io
import json
import os
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from samesight import Detections, Results, compare
from samesight.core.results import ImageInfo
from samesight.reports.html import page
from samesight.testing.sample_verdicts import HEIGHT, WIDTH, detections_verdict


def reports(text):
    found = json.loads(re.search(r'type="application/json">(.*?)</script>', text)[1])["reports"]
    return [each | json.loads(gzip.decompress(base64.b64decode(each["listing"]))) for each in found]


def many(tmp_path, count, cat="cat"):
    """Images with five differences each, on a photograph that hardly compresses."""
    noise = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)
    Image.fromarray(noise).save(tmp_path / "noise.bmp")
    small, keys = detections_verdict(cat=cat), range(count)
    infos = dict.fromkeys(keys, ImageInfo(640, 480, str(tmp_path / "noise.bmp")))
    reference, candidate = (
        replace(side, by_image=dict.fromkeys(keys, side.by_image[3]), images=infos)
        for side in (small.reference, small.candidate)
    )
    findings = dict.fromkeys(keys, small.findings[3] * 5)
    return replace(small, reference=reference, candidate=candidate, findings=findings)


def test_5000_images_fit_in_20_mb_and_all_their_differences_are_listed(tmp_path):
    large = many(tmp_path, 5000, "猫" * 60)
    text = page({"first": large, "second": large})
    assert len(text.encode()) < 20_000_000
    for report in reports(text):
        assert (len(report["images"]), len(report["rows"]), report["unlisted"]) == (5000, 25_000, 0)
        assert "photo" in report["drawings"][19]


def test_rows_that_do_not_fit_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr("samesight.reports.listing._MOST_TEXT", 4000)
    [report] = reports(page({"": many(tmp_path, 40)}, room=10**6))
    assert 0 < len(report["rows"]) == 200 - report["unlisted"] < 200


def test_the_worst_difference_comes_first_wherever_its_image_ranks():
    def found(*rows):
        return Detections(
            [[x, 0, x + 50, 50] for x, _ in rows], [score for _, score in rows], [0] * len(rows)
        )

    reference = {"nudged": found((0, 0.9), (100, 0.9)), "doubtful": found((0, 0.7)), "sure": found((0, 0.99))}
    candidate = {"nudged": found((3, 0.9), (103, 0.9)), "doubtful": found(), "sure": found()}
    verdict = compare(
        Results(by_image=reference), Results(by_image=candidate), precision="fp32", causes=False
    )
    [report] = reports(page({"": verdict}))
    assert [name for name, *_ in report["images"]] == ["sure", "doubtful", "nudged"]
    for image, place, *_, text in report["rows"]:
        assert report["drawings"][image]["findings"][place]["text"] == text


def test_a_small_object_in_a_large_photograph_gets_its_own_pixels(tmp_path):
    Image.new("RGB", (2400, 1800)).save(tmp_path / "large.bmp")
    verdict = detections_verdict()
    reference = replace(verdict.reference, images={3: ImageInfo(2400, 1800, str(tmp_path / "large.bmp"))})
    [report] = reports(page({"": replace(verdict, reference=reference)}))
    [patch] = report["drawings"][0]["patches"]
    picture = Image.open(io.BytesIO(base64.b64decode(patch["href"].partition(",")[2])))
    assert (patch["box"], picture.size) == ([0, 0, 116, 126], (116, 126))


def test_photographs_are_found_where_the_user_says(tmp_path):
    Image.new("RGB", (WIDTH, HEIGHT)).save(tmp_path / "3.png")
    [report] = reports(page({"": detections_verdict(tmp_path / "gone.png")}, {3: tmp_path / "3.png"}))
    assert ["photo" in drawing for drawing in report["drawings"]] == [True, False, False]


@pytest.mark.parametrize(
    "make",
    [
        lambda path: Image.new("RGB", (9, 9)).save(path),
        lambda path: path.write_text("torn"),
        pytest.param(lambda path: os.mkfifo(path), marks=pytest.mark.posix),
    ],
    ids=["another-size", "damaged", "pipe"],
)
def test_a_file_that_is_not_the_photograph_is_left_out(tmp_path, make):
    make(tmp_path / "a.png")
    [report] = reports(page({"": detections_verdict(tmp_path / "a.png")}))
    assert "photo" not in report["drawings"][0]
    assert report["drawings"][0]["size"] == [WIDTH, HEIGHT]
