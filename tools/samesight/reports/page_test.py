"""The page as Chromium draws it."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from samesight.core.accuracy import Accuracy, SideAccuracy
from samesight.core.findings import Cause, Finding, Outcome, Status
from samesight.core.pictures import data_url
from samesight.core.task import task_of
from samesight.reports.html import page
from samesight.tasks.classes.result import Classes
from samesight.tasks.detections.result import Detections
from samesight.tasks.segmentation.result import SegmentationMap
from samesight.tasks.tensors.result import Tensors
from samesight.testing.sample_verdicts import HEIGHT, MARKUP, WIDTH, detections_verdict, one_image_verdict

GRAY = (90, 90, 90)
ROW = dict.fromkeys(("compile_s", "warmup_s", "median_s", "p99_s"), 0.5) | {
    "device": "cpu",
    "peak_memory_mb": 1234.4,
}
BENCH = {
    "model": "toy",
    "runs": 20,
    "threads": 2,
    "rows": [
        ROW | {"runner": "torch:fp32", "images_per_s": 2, "verdict": None},
        ROW | {"runner": "openvino:bf16", "images_per_s": 9, "verdict": "same"},
    ],
}


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, and fails the test if that logs an error or asks for anything outside itself."""
    tab, path, problems = browser.new_page(), tmp_path / "report.html", []
    tab.on("pageerror", problems.append)
    tab.on("console", lambda message: problems.append(message.text))
    tab.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))

    def show(*verdicts, bench=None):
        path.write_text(page({f"port {n}": each for n, each in enumerate(verdicts)}, bench=bench), "utf-8")
        tab.goto(path.as_uri())
        return tab

    yield show
    tab.close()
    assert problems == []


@pytest.fixture
def photograph(tmp_path):
    Image.new("RGB", (WIDTH, HEIGHT), GRAY).save(tmp_path / "gray.png")
    return tmp_path / "gray.png"


def texts(tab, selector):
    return [" ".join(text.split()) for text in tab.locator(selector).all_inner_texts()]


def tints(tab, *points):
    """What the worst image shows at these points of the photograph: blue is the reference's, orange the candidate's."""
    shot = Image.open(io.BytesIO(tab.locator("article > svg").first.screenshot())).convert("RGB")
    pixels = [shot.getpixel((x * shot.width // WIDTH, y * shot.height // HEIGHT)) for x, y in points]
    return [
        "blue" if blue > red + 40 else "orange" if red > blue + 40 else "pale" if red > 110 else "photo"
        for red, _, blue in pixels
    ]


def test_the_verdict_timings_plots_and_worst_image_come_first(show):
    tab = show(detections_verdict())
    assert texts(tab, "h1, .speedup") == ["Different", "4.0\N{MULTIPLICATION SIGN} as fast"]
    assert texts(tab, ".timings tr")[2] == "candidate, cpu toy on openvino:bf16 12 s 250 ms 125 ms 8"
    assert texts(tab, ".plot b") == ["Box error", "Score error"]
    assert texts(tab, "article h2") == ["3", "2", "1"]
    assert texts(tab, "article li")[:2] == ["differs cat moved by 10 px", "agrees dog (0.800 and 0.800)"]


def test_filters_by_outcome_and_class(show):
    tab = show(detections_verdict())
    for outcome, label, images, boxes in [
        ("differs", "All classes", ["3"], 2),
        ("agrees", "All classes", ["3", "1"], 4),
        ("All outcomes", "dog", ["3", "2"], 4),
        ("borderline", "dog", ["2"], 2),
        ("differs", "dog", [], 0),
        ("All outcomes", "All classes", ["3", "2", "1"], 8),
    ]:
        tab.select_option("#outcome", label=outcome)
        tab.select_option("#class", label=label)
        assert (texts(tab, "article h2"), tab.locator(".box").count()) == (images, boxes)
        assert texts(tab, ".count") == [f"{len(images)} of 3 images, worst first"]


def test_masks_are_drawn_in_place_and_can_be_hidden(show, photograph):
    tab = show(detections_verdict(photograph))
    points = [(15, 30), (25, 30), (35, 30), (60, 45)]
    assert tints(tab, *points) == ["blue", "pale", "orange", "photo"]
    tab.uncheck("#reference")
    assert tints(tab, *points) == ["photo", "orange", "orange", "photo"]
    tab.uncheck("#masks")
    assert tints(tab, *points) == ["photo"] * 4


def test_pointing_at_a_difference_picks_out_its_boxes(show):
    tab = show(detections_verdict())
    tab.get_by_text("cat moved by 10 px").hover()
    drawn = tab.locator("g.focus .box").evaluate_all(
        "boxes => boxes.map(box => ['x', 'y', 'width', 'height'].map(name => +box.getAttribute(name)))"
    )
    assert drawn == [[10, 0, 20, 60], [20, 10, 20, 40]]


def test_more_images_come_on_request(show):
    verdict = detections_verdict()
    tab = show(replace(verdict, findings={**verdict.findings, **{key: [] for key in range(4, 31)}}))
    assert tab.locator("article").count() == 25
    tab.click("#more")
    assert (tab.locator("article").count(), tab.is_visible("#more")) == (30, False)


def test_markup_in_names_stays_text(show):
    verdict = detections_verdict(cat=MARKUP, skipped={MARKUP: MARKUP}, notes=[MARKUP])
    tab = show(replace(verdict, candidate=replace(verdict.candidate, name=MARKUP)))
    assert texts(tab, "article li")[0] == f"differs {MARKUP} moved by 10 px"
    assert tab.inner_text("header").count(MARKUP) == 3
    assert (tab.locator("img").count(), tab.title()) == (0, "samesight: different")


def test_each_verdict_has_a_tab_under_the_benchmark(show):
    tab = show(detections_verdict(status=Status.SAME), detections_verdict(), bench=BENCH)
    assert texts(tab, ".benchmark tr")[2].startswith("openvino:bf16, cpu same 9 4.50")
    assert texts(tab, "nav button, h1") == ["port 0: same", "port 1: different", "Same"]
    tab.get_by_text("port 1").click()
    assert texts(tab, "h1") == ["Different"]


@pytest.mark.parametrize(
    ("reference", "candidate", "selector", "expected"),
    [
        (Classes([0.75, 0.25]), Classes([0.5, np.nan]), ".top tr:has(td)", ["cat 0.75 0.5", "dog 0.25 NaN"]),
        (Classes([1]), Classes([0.25, 0.75]), ".top tr:has(td)", ["cat 1 0.25", "dog NaN 0.75"]),
        (
            SegmentationMap([[0, 0], [0, 1]]),
            SegmentationMap([[0, 0], [1, 1]]),
            ".legend span, .maps figcaption",
            ["reference", "candidate", "changed pixels", "cat 75.0% → 50.0%", "dog 25.0% → 50.0%"],
        ),
        (
            SegmentationMap([[0]]),
            SegmentationMap([[-1, 300]]),
            ".maps figcaption",
            ["reference", "candidate"],
        ),
        (Tensors({"x": [1.0]}), Tensors({"x": [2.0]}), "article li", ["differs changed"]),
        (
            Detections([[0, 0, 9, 9]], [0.9], [0], [[[0, 0, 9, 0, 9, 9]]]),
            Detections([[np.nan, 0, np.inf, 9]], [np.nan], [0]),
            "article li",
            ["differs changed"],
        ),
    ],
    ids=["classes", "more-classes", "maps", "maps-of-two-sizes", "tensors", "nan-boxes"],
)
def test_other_kinds_of_result(show, reference, candidate, selector, expected):
    tab = show(one_image_verdict(reference, candidate, Finding(Outcome.DIFFERS, "", "changed", 0, 0, 0)))
    assert texts(tab, selector) == expected


def test_nothing_to_compare(show):
    tab = show(detections_verdict(status=Status.UNKNOWN, findings={}, reasons=["No image is on both sides."]))
    assert texts(tab, "h1, li, article") == ["Could not tell", "No image is on both sides."]


def test_a_phone_need_not_scroll_sideways(show, photograph):
    tab = show(detections_verdict(photograph, cat="long" * 40), detections_verdict(), bench=BENCH)
    tab.set_viewport_size({"width": 360, "height": 700})
    assert tab.evaluate("document.documentElement.scrollWidth") == 360


def test_a_rotated_box_is_drawn_turned(show):
    sides = (Detections([[50, 50, 80, 10, angle]], [0.9], [0]) for angle in (np.pi / 2, 0))
    tab = show(one_image_verdict(*sides, Finding(Outcome.DIFFERS, "moved", "It turned.", 0, 0, 0)))
    drawn = [
        tab.locator(f"article .{side} .box").evaluate("x => x.getBBox().height")
        for side in ("reference", "candidate")
    ]
    assert drawn == pytest.approx([80, 10])


def test_a_cause_is_shown_with_its_evidence_and_flags_as_text(show):
    cause = Cause("channel_order", MARKUP, 0.25, 1.0, complete=True, flags=("--against-set", "labels=a b"))
    tab = show(detections_verdict(causes=[cause], clues=["No known cause for the rest."]))
    first, second = tab.locator(".cause").all_inner_texts()
    assert MARKUP in first
    assert "from 25% to 100%" in first
    assert "--against-set 'labels=a b'" in first
    assert second == "No known cause for the rest."


def test_coco_ap_is_a_table_whose_words_stay_text(show):
    figures = {"ap": 0.4, "ap50": 0.625, "ap75": 0.5, "small": None, "medium": 0.3, "large": 1}
    sides = SideAccuracy(figures, None, 0.05), SideAccuracy(figures | {"ap": 0.391}, None, 0.25)
    tab = show(detections_verdict(accuracy=Accuracy(MARKUP, 3, "id", "name", *sides, [MARKUP])))
    assert texts(tab, ".accuracy tr")[1:] == [
        "reference boxes 40.0 62.5 50.0 - 30.0 100.0 0.05",
        "candidate boxes 39.1 62.5 50.0 - 30.0 100.0 0.25",
    ]
    assert [MARKUP in text for text in texts(tab, ".accuracy p")] == [True, True]


@pytest.fixture
def show_shapes(show, monkeypatch):
    """Opens the page of one agreeing image, for which a task draws these shapes."""

    def show_shapes(entry=(), **drawing):
        def draw(scene):
            scene.entries[0].update(entry)
            return drawing

        monkeypatch.setattr(task_of("tensors"), "draw", draw)
        return show(one_image_verdict(*[Tensors({"x": [1.0]})] * 2, Finding(Outcome.AGREES)))

    return show_shapes


@pytest.mark.parametrize("box", [{}, {"name": "cat", "score": 0.5, "box": [0, 0, 50, 50]}])
def test_a_skeleton_leaves_out_points_that_have_no_place(show_shapes, box):
    shapes = {"points": [[10, 20], [30, 45], None, [np.nan, 0]], "limbs": [[0, 1], [1, 2], [0, 3]], **box}
    tab = show_shapes({"reference": shapes})
    assert tab.get_attribute(".reference .limbs", "d") == "M10,20 30,45"
    assert tab.get_attribute(".reference .joints", "d") == "M10,20h0M30,45h0"
    assert (tab.locator(".box").count(), tab.is_visible(".joints")) == (bool(box), True)
    tab.uncheck("#keypoints")
    assert not tab.is_visible(".joints")


def test_two_readings_keep_their_spaces_and_markup_as_text(show_shapes):
    tab = show_shapes(text={"reference": [["a  b", False], [MARKUP, True]], "candidate": [["", False]]})
    assert tab.locator(".readings p").all_inner_texts() == [f"a  b{MARKUP}", ""]
    assert (tab.locator("mark").all_inner_texts(), tab.locator("img").count()) == ([MARKUP], 0)


def test_maps_with_no_legend_are_opaque(show_shapes):
    picture = data_url(Image.new("L", (4, 4)), "png")
    tab = show_shapes(maps={"reference": picture, "candidate": picture}, changed=picture, size=(8, 4))
    assert tab.locator(".maps image[opacity='1']").count() == 3
    assert texts(tab, "article li") == ["agrees both sides give the same"]
