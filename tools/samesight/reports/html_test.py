import json
import os
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from samesight.core.results import ImageInfo
from samesight.reports.html import page
from samesight.testing.sample_verdicts import HEIGHT, WIDTH, detections_verdict


def cards(text):
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', text)[1])
    return [report["images"] for report in data["reports"]]


@pytest.mark.parametrize(
    ("tabs", "cat"), [(1, "cat"), (2, "猫" * 60)], ids=["one-tab", "two-tabs-long-names"]
)
def test_5000_images_fit_in_20_mb_and_all_are_listed(tmp_path, tabs, cat):
    noise = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)
    Image.fromarray(noise).save(tmp_path / "noise.bmp")
    small, keys = detections_verdict(cat=cat), range(5000)
    infos = dict.fromkeys(keys, ImageInfo(640, 480, str(tmp_path / "noise.bmp")))
    reference, candidate = (
        replace(side, by_image=dict.fromkeys(keys, side.by_image[3]), images=infos)
        for side in (small.reference, small.candidate)
    )
    findings = dict.fromkeys(keys, small.findings[3] * 5) | {4321: small.findings[3] * 6}
    large = replace(small, reference=reference, candidate=candidate, findings=findings)
    text = page({str(tab): large for tab in range(tabs)})
    assert len(text.encode()) < 20_000_000
    for images in cards(text):
        assert len(images) == 5000
        assert images[0]["id"] == "4321"
        assert "photo" in images[19]
        assert images[-1]["counts"] == [5, 0, 5]


def test_photographs_are_found_where_the_user_says(tmp_path):
    Image.new("RGB", (WIDTH, HEIGHT)).save(tmp_path / "3.png")
    [images] = cards(page({"": detections_verdict(tmp_path / "gone.png")}, {3: tmp_path / "3.png"}))
    assert {image["id"]: "photo" in image for image in images} == {"3": True, "2": False, "1": False}


@pytest.mark.parametrize(
    "make",
    [lambda path: Image.new("RGB", (9, 9)).save(path), lambda path: path.write_text("torn"), os.mkfifo],
    ids=["another-size", "damaged", "pipe"],
)
def test_a_file_that_is_not_the_photograph_is_left_out(tmp_path, make):
    make(tmp_path / "a.png")
    [[worst, *_]] = cards(page({"": detections_verdict(tmp_path / "a.png")}))
    assert "photo" not in worst
    assert worst["size"] == [WIDTH, HEIGHT]
