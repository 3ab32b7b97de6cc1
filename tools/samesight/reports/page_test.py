"""The page as Chromium draws it. All the tests share one browser and one tab."""

import io
from dataclasses import replace
from urllib.parse import parse_qsl, urlencode

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import samesight
from samesight import Classes, DenseMap, Detections, Embedding, Results, SegmentationMap, Tensors, Text
from samesight.benchmarks import large_report
from samesight.core.accuracy import Accuracy, SideAccuracy
from samesight.core.findings import Cause, Finding, Outcome, Status
from samesight.core.loss import Interval, Loss
from samesight.core.pictures import InputPicture, Inputs, data_url
from samesight.core.results import ImageInfo
from samesight.core.task import task_of
from samesight.core.trail import Layer, Measure, Trail
from samesight.reports.html import page
from samesight.reports.trade import verdicts_and_trade
from samesight.testing.sample_verdicts import (
    HEIGHT,
    MARKUP,
    WIDTH,
    detections_verdict,
    int8_repair,
    one_image_verdict,
)

ROW = dict.fromkeys(("compile_s", "warmup_s", "median_s", "p99_s"), 0.5) | {"device": "cpu"}
BENCH = {
    "model": "toy",
    "runs": 20,
    "threads": 2,
    "rows": [
        ROW | {"runner": "torch:fp32", "images_per_s": 2, "verdict": None, "peak_memory_mb": 1234.4},
        ROW | {"runner": "openvino:bf16", "images_per_s": 9, "verdict": "same", "peak_memory_mb": None},
    ],
}
LOSS = Loss(
    "AP", 20, 15, 30, 10, 50, 1, None, {"cat": Interval(40, 30, 50)}, {"small objects": Interval(25, 5, 45)}
)
CHANGED = Finding(Outcome.DIFFERS, "", "changed", 0, 0, 0)
DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 320, "height": 640}


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def watched(browser):
    """A tab, and what it has logged or has asked for outside its file."""
    tab, problems = browser.new_page(), []
    tab.on("pageerror", problems.append)
    tab.on("console", lambda message: problems.append(message.text))
    tab.on("request", lambda request: request.is_navigation_request() or problems.append(request.url))
    return tab, problems


@pytest.fixture
def show(watched, tmp_path):
    tab, problems = watched

    def show(*verdicts, at=(), size=DESKTOP, **above):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.html"
        titled = {f"port {n}": each for n, each in enumerate(verdicts)}
        path.write_text(page(titled, **above), "utf-8")
        tab.set_viewport_size(size)
        tab.goto(f"{path.as_uri()}#{urlencode(at)}")
        tab.wait_for_selector("main[data-ready]")
        return tab

    problems.clear()
    yield show
    assert problems == []


@pytest.fixture
def photograph(tmp_path):
    Image.new("RGB", (WIDTH, HEIGHT), (90, 90, 90)).save(tmp_path / "gray.png")
    return tmp_path / "gray.png"


@pytest.fixture
def explained(photograph):
    """With a loss, and a cause of the input whose undoing puts the cat back."""
    verdict = detections_verdict(photograph, loss=LOSS)
    findings = {3: [Finding(Outcome.AGREES, "", "", 0, 1, 1)]}
    undone = replace(verdict, candidate=verdict.reference, findings=findings)
    fed, expected = (InputPicture(data_url(Image.new("L", (8, 8)), "png"), (8, 8), 0, x) for x in (255, 1))
    flags, inputs = ("--against-set", "labels=a b"), {3: Inputs(fed, expected, None, seen=True)}
    cause = Cause("value_range", "It is too bright.", 0.25, 1, True, flags, undone=undone, inputs=inputs)
    return replace(verdict, causes=[cause])


def texts(tab, selector):
    return [" ".join(text.split()) for text in tab.locator(selector).all_inner_texts()]


def address(tab):
    """It is written a moment after the view changes."""
    return dict(
        parse_qsl(tab.evaluate("new Promise(done => setTimeout(() => done(location.hash), 150))")[1:])
    )


def seen_part(tab):
    return [float(x) for x in tab.locator("dialog .stage").first.get_attribute("viewBox").split()]


def tints(tab, *points):
    """What the viewer shows around these points of the photograph."""
    shot = np.asarray(Image.open(io.BytesIO(tab.locator("dialog .photo").screenshot())).convert("RGB"), int)
    scale = len(shot) / HEIGHT
    means = [shot[int(y * scale) :, int(x * scale) :][:12, :12].mean(axis=(0, 1)) for x, y in points]
    return [
        "blue" if blue > red + 30 else "orange" if red > blue + 30 else "pale" if red > 110 else "photo"
        for red, _, blue in means
    ]


def test_the_first_screen_answers_and_shows_the_fault(show, explained):
    tab = show(explained)
    assert texts(tab, "h1, .figure, .parts li.bad") == [
        "Different: do not ship",
        "20% of AP",
        "The input code",
        "input , at fault",
    ]
    assert texts(tab, ".spotlight figcaption") == [
        "reference cat (0.900)",
        "candidate cat (0.900)",
        "cause undone agrees cat (0.900)",
    ]
    assert texts(tab, ".feeding figcaption") == [
        f"{x} 8\N{MULTIPLICATION SIGN}8, 0 to {y}" for x, y in (("fed", 255), ("expected", 1))
    ]
    for selector in (".fix", ".spotlight .panes", ".feeding .panes"):
        expect(tab.locator(selector)).to_be_in_viewport(ratio=0.99)
    tab.click(".fix button")
    tab.focus("[name=q]")
    tab.keyboard.press("ControlOrMeta+V")
    assert tab.input_value("[name=q]") == "--against-set 'labels=a b'"


def test_differences_are_searched_filtered_and_sorted_by_the_address(show):
    tab = show(detections_verdict())
    assert texts(tab, ".rows .said") == [
        "differs cat moved by 10 px image 3",
        "borderline dog crossed image 2",
        "agrees 0 differ, 0 borderline, 1 agree image 1",
    ]
    for view, images in [
        ({"q": "CAT px"}, "3"),
        ({"q": "2"}, "2"),
        ({"outcome": "agrees"}, "1"),
        ({"kind": "threshold"}, "2"),
        ({"class": "1", "outcome": "differs"}, ""),
        ({"sort": "image"}, "123"),
        ({"sort": "constructor", "page": "-1", "tab": "9", "image": "length", "zoom": "a"}, "321"),
    ]:
        tab.evaluate("view => { location.hash = view }", urlencode(view))
        expect(tab.locator(".rows bdi")).to_have_text(list(images))


def test_the_address_keeps_the_view_and_back_closes_the_viewer(show, explained):
    tab = show(explained)
    tab.select_option("[name=class]", label="cat")
    tab.click(".rows .opener")
    tab.click("#in")
    tab.check("[name=undone]")
    assert address(tab).keys() == {"class", "image", "finding", "zoom", "flip"}
    before = seen_part(tab)
    tab.reload()
    expect(tab.locator("aside li")).to_have_text(["agrees cat (0.900 and 0.900)"])
    assert seen_part(tab) == pytest.approx(before, abs=0.05)
    tab.go_back()
    expect(tab.locator("dialog")).to_be_hidden()
    assert texts(tab, ".rows bdi") == ["3"]


def test_all_of_it_works_from_the_keyboard(show, photograph):
    tab = show(detections_verdict(photograph))

    def press(keys):
        for key in keys.split():
            tab.keyboard.press(key)

    press("Tab Enter Tab Tab Tab Tab Tab Tab Enter 0")
    whole = seen_part(tab)
    press("+ + ArrowRight")
    near = seen_part(tab)
    assert (texts(tab, "#viewed"), near[2]) == (["Image 3"], pytest.approx(whole[2] / 2.25))
    assert near[0] + near[2] / 2 > WIDTH / 2
    press("Shift+Tab Space")
    assert (tab.evaluate("document.activeElement.name"), tab.is_visible("dialog .label >> nth=0")) == (
        "labels",
        False,
    )
    press("n")
    assert texts(tab, "#viewed") == ["Image 2"]
    press("Escape")
    expect(tab.get_by_label("Enlarge image 3").last).to_be_focused()
    assert address(tab) == {"flip": "labels"}


def test_the_wheel_zooms_about_the_pointer_and_a_drag_pans(show, photograph):
    tab = show(detections_verdict(photograph), at={"image": 0, "zoom": "0.5_0.5_4"})
    frame, before = tab.locator("dialog .stage").bounding_box(), seen_part(tab)
    x, y = frame["x"] + frame["width"] / 4, frame["y"] + 99
    tab.mouse.move(x, y)
    tab.mouse.wheel(0, -100)
    address(tab)
    after = seen_part(tab)
    assert after[2] < before[2]
    assert after[0] + after[2] / 4 == pytest.approx(before[0] + before[2] / 4, abs=0.1)
    tab.mouse.down()
    tab.mouse.move(x + frame["width"] / 2, y)
    tab.mouse.up()
    assert seen_part(tab)[0] == pytest.approx(after[0] - after[2] / 2, abs=0.1)


def test_masks_are_drawn_in_place_and_overlays_can_be_switched(show, photograph):
    tab = show(detections_verdict(photograph), at={"image": 0})
    points = [(15, 30), (25, 30), (35, 30), (60, 45)]
    assert tints(tab, *points) == ["blue", "pale", "orange", "photo"]
    tab.uncheck("dialog [name=reference]")
    assert tints(tab, *points) == ["photo", "orange", "orange", "photo"]
    tab.uncheck("[name=masks]")
    assert tints(tab, *points) == ["photo"] * 4


def test_no_outcome_or_side_is_told_by_colour_alone(show, explained):
    tab = show(explained)
    signs = tab.locator(".rows .sign").evaluate_all("signs => signs.map(sign => sign.innerHTML)")
    marks = tab.locator(".scores .key path").evaluate_all("marks => marks.map(x => x.getAttribute('d'))")
    assert (len(set(signs)), len(set(marks))) == (3, 3)
    for selector, style in ((".box.line", "strokeDasharray"), (".mask.alone", "fill")):
        sides = tab.locator(f".rows article:first-child :is(.reference, .candidate) > {selector}")
        plain = sides.evaluate_all(f"all => all.map(x => /^(none|rgb)/.test(getComputedStyle(x).{style}))")
        assert plain == [True, False]


@pytest.mark.parametrize("scheme", ["dark", "light"])
def test_words_have_the_contrast_that_wcag_asks(show, explained, scheme):
    tab = show(explained)
    tab.emulate_media(color_scheme=scheme)

    def luminance(name):
        colour = tab.evaluate("name => getComputedStyle(document.body).getPropertyValue(name)", f"--{name}")
        return (
            (np.array(Image.new("RGB", (1, 1), colour).getpixel((0, 0))) / 255 + 0.055) / 1.055
        ) ** 2.4 @ [0.2126, 0.7152, 0.0722]

    assert (luminance("card") < 0.1) == (scheme == "dark")
    for words in ("ink", "faint", "good", "unsure", "bad"):
        for ground in ("card", "page"):
            dark, light = sorted(map(luminance, (words, ground)))
            assert (light + 0.05) / (dark + 0.05) > 4.5, (words, ground)


def test_a_phone_need_not_scroll_sideways(show, explained):
    long = replace(explained, reference=replace(explained.reference, name="x" * 200, labels={0: "long" * 40}))
    tab = show(long, explained, bench=BENCH, trade=verdicts_and_trade(int8_repair())[1], size=PHONE)
    assert tab.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    tab.click(".spotlight .opener")
    assert tab.locator("dialog").evaluate("x => x.scrollWidth") == PHONE["width"]
    assert tab.locator("dialog .stage").bounding_box()["height"] > 200


def test_markup_in_names_stays_text_in_the_page_and_the_address(show):
    name = f"{MARKUP}#&image=0"
    sides = (Detections([[0, 0, 9, 9]], [0.9], [0]), Detections([], [], []))
    results = (Results(by_image={name: x, "a\u202e\udc80": x}, labels={0: name}, name=name) for x in sides)
    cause = Cause(name, name, 0, 1, flags=(name,))
    verdict = replace(samesight.compare(*results), causes=[cause], notes=[name], skipped={9: name})
    tab = show(verdict)
    assert set(texts(tab, ".rows bdi")) == {name, "a\\u202e\\udc80"}
    tab.fill("[name=q]", name)
    assert address(tab) == {"q": name}
    tab.reload()
    assert tab.input_value("[name=q]") == name
    tab.click(".rows .opener >> nth=0")
    assert tab.text_content("dialog .label") == f"{name} (0.900)"
    assert [tab.inner_text(x).count(name) for x in ("header", ".change", ".evidence")] == [2, 3, 2]
    assert (tab.locator("img").count(), tab.title()) == (0, f"samesight: {verdict.status}")


def test_the_plots_place_their_numbers_and_lead_to_the_list(show, explained):
    measures = [Measure(1e-4), Measure(0.5), Measure(np.nan)]
    layers = [Layer(name, "Conv", "head") for name in ("a", MARKUP, "c")]
    tab = show(
        replace(explained, trail=Trail("3", layers, measures, 0.01, range(1, 2), measures[1], False, 1))
    )
    assert texts(tab, ".loss-by-class li:has(.interval), .loss-by-size li:has(.interval)") == [
        "cat 40.0%",
        "small objects 25.0%",
    ]
    zero, budget, estimate = (
        tab.locator(f".loss-by-class .{x}").evaluate("x => parseFloat(x.style.left)")
        for x in ("zero", "budget", "estimate")
    )
    assert (estimate - zero) / (budget - zero) == pytest.approx(4)
    assert [tab.get_attribute(f".scores .chart .{x}", "d").count("M") for x in ("good", "unsure", "bad")] == [
        2,
        1,
        1,
    ]
    heights = tab.locator(".depth rect").evaluate_all(
        "bars => bars.map(x => [x.getBBox().x, x.getBBox().height])"
    )
    assert np.argsort([height for _, height in sorted(heights)]).tolist() == [2, 0, 1]
    assert MARKUP in tab.inner_text(".pin")
    tab.click(".loss-by-class button")
    assert texts(tab, ".rows bdi") == ["3"]


def test_a_repair_plots_its_loss_against_its_time(show):
    verdicts, trade = verdicts_and_trade(int8_repair())
    tab = show(*verdicts.values(), trade=trade)
    names = tab.locator(".trade .name")
    xs, ys = np.array(names.evaluate_all("all => all.map(x => ['x', 'y'].map(y => +x.getAttribute(y)))")).T
    assert names.all_text_contents() == ["1", "2", "fp32"]
    assert (np.diff(xs) / (xs[1] - xs[0]), np.diff(ys) / (ys[2] - ys[1])) == (
        pytest.approx([1, 2]),
        pytest.approx([8, 1]),
    )
    assert MARKUP in show(trade=trade).inner_text(".repair")


def test_each_verdict_has_a_tab_under_the_benchmark(show):
    tab = show(detections_verdict(status=Status.SAME), detections_verdict(), bench=BENCH)
    assert texts(tab, ".benchmark tr")[2].startswith("openvino:bf16, cpu same 9 4.50")
    assert texts(tab, ".tabs button, h1") == ["port 0 same", "port 1 different", "Same: fit to ship"]
    assert texts(tab, ".evidence tr")[2] == "candidate, cpu 12 s 250 ms 125 ms 8"
    tab.get_by_text("port 1").click()
    assert (texts(tab, "h1"), address(tab)) == (["Different: do not ship"], {"tab": "1"})


@pytest.mark.parametrize(
    ("reference", "candidate", "selector", "expected"),
    [
        (Classes([0.75, 0.25]), Classes([0.5, np.nan]), ".top tr:has(td)", ["cat 0.75 0.5", "dog 0.25 NaN"]),
        (Classes([1]), Classes([0.25, 0.75]), ".top tr:has(td)", ["cat 1 0.25", "dog NaN 0.75"]),
        (
            SegmentationMap([[0, 0], [0, 1]]),
            SegmentationMap([[0, 0], [1, 1]]),
            "tr:has(td)",
            ["cat dog 25%", "cat 75.0% 50.0%", "dog 25.0% 50.0%"],
        ),
        (SegmentationMap([[0]]), SegmentationMap([[-1, 300]]), "figcaption", ["reference", "candidate"]),
        (
            DenseMap(np.zeros((9, 9, 3)), "image"),
            DenseMap(np.ones((9, 9, 3)), "image"),
            "figure:has(.detail) figcaption",
            ["reference", "candidate", "difference"],
        ),
        (Text("a corn"), Text("a com"), ".readings mark", ["rn", "m"]),
        (
            Detections([[0, 0, 9, 9]], [0.9], [0], [[[0, 0, 9, 0, 9, 9]]]),
            Detections([[np.nan, 0, np.inf, 9]], [np.nan], [0]),
            "li",
            ["differs changed"],
        ),
    ],
    ids=["classes", "more-classes", "maps", "maps-of-two-sizes", "images", "text", "nan-boxes"],
)
def test_other_kinds_of_result(show, reference, candidate, selector, expected):
    tab = show(one_image_verdict(reference, candidate, CHANGED), at={"image": 0})
    assert texts(tab, f"dialog {selector}") == expected


def test_an_object_that_the_fault_takes_from_both_sides_is_not_its_neighbour(show):
    both = Detections([[0, 0, 100, 100], [0, 0, 100, 70]], [0.9, 0.8], [0, 1])
    one = Detections(both.boxes[:1], both.scores[:1], both.classes[:1])
    verdict, undone = (samesight.compare([x], [one], precision="fp32", causes=False) for x in (both, one))
    cause = Cause("pad_value", "It pads with black.", 0.5, 1, True, imitates=True, undone=undone)
    tab = show(replace(verdict, causes=[cause]))
    assert texts(tab, ".spotlight figcaption b")[-1] == "the reference loses it too"


def test_long_names_of_classes_keep_to_one_line_on_a_phone(show, photograph):
    infos, labels = (
        {0: ImageInfo(WIDTH, HEIGHT, str(photograph))},
        dict.fromkeys(range(2), "darning needle, " * 9),
    )
    sides = (Results(by_image={0: Classes(x)}, images=infos, labels=labels) for x in ([0.9, 0.1], [0.1, 0.9]))
    tab = show(samesight.compare(*sides, precision="fp32", causes=False), size=PHONE)
    name, table = (tab.locator(f".spotlight .top{x}").first.bounding_box() for x in (" td", ""))
    assert name["width"] > 60 > name["height"] and table["x"] + table["width"] < PHONE["width"]


def test_neighbours_have_pictures_and_those_of_one_side_are_marked(show, photograph):
    angles = np.array([[0, 10, 20, 30, 70], [65, 10, 20, 30, 70]])
    infos = dict.fromkeys(range(5), ImageInfo(WIDTH, HEIGHT, str(photograph)))
    vectors = np.stack([np.cos(np.radians(angles)), np.sin(np.radians(angles))], axis=2)
    sides = (Results(by_image=dict(enumerate(map(Embedding, x))), images=infos) for x in vectors)
    tab = show(samesight.compare(*sides, precision="fp32", causes=False))
    assert texts(tab, ".spotlight .neighbours figcaption") == [
        *("1 0.985 only here", "2 0.940", "3 0.866"),
        *("4 0.996 only here", "3 0.819", "2 0.707"),
    ]
    assert tab.locator(".spotlight .neighbours img").count() == 6


def test_a_tensor_has_its_values_plotted_under_another_name_too(show):
    sides = Tensors({"a": [1.0], "b": [1.0, 2, 3]}), Tensors({"c": [1.0], "d": [1.0, 2, 9]})
    tab = show(samesight.compare(*(Results(by_image={1: x}) for x in sides), causes=False))
    assert tab.get_attribute(".spotlight .mark.plain", "d").count("M") == 3


def test_a_rotated_box_is_drawn_turned_beside_the_one_that_it_did_not_match(show):
    sides = (Detections([[50, 50, 80, 10, angle]], [0.9], [0]) for angle in (np.pi / 2, 0))
    findings = {1: [CHANGED._replace(candidate=None), CHANGED._replace(reference=None)]}
    tab = show(replace(one_image_verdict(*sides, CHANGED), findings=findings))
    drawn = [
        tab.locator(f".spotlight .{side} > .box.line").evaluate("x => x.getBBox().height")
        for side in ("reference", "candidate")
    ]
    assert drawn == pytest.approx([80, 10])
    assert "no match" in texts(tab, ".spotlight figcaption b")


def test_nothing_to_compare(show):
    tab = show(detections_verdict(status=Status.UNKNOWN, findings={}, reasons=["No image is on both sides."]))
    assert texts(tab, "h1, .change > p, article") == [
        "Could not tell: do not ship yet",
        "No image is on both sides.",
    ]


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
    """Opens the one image of a plug-in's task, which draws these shapes."""

    def show_shapes(entry=(), **drawing):
        def draw(scene):
            scene.entries[0].update(entry)
            return drawing

        monkeypatch.setattr(task_of("tensors"), "draw", draw)
        return show(one_image_verdict(*[Tensors({"x": [1.0]})] * 2, Finding(Outcome.AGREES)), at={"image": 0})

    return show_shapes


@pytest.mark.parametrize("box", [{}, {"name": "cat", "score": 0.5, "box": [0, 0, 50, 50]}])
def test_a_skeleton_leaves_out_points_that_have_no_place(show_shapes, box):
    shapes = {"points": [[10, 20], [30, 45], None, [np.nan, 0]], "limbs": [[0, 1], [1, 2], [0, 3]], **box}
    tab = show_shapes({"reference": shapes})
    assert tab.get_attribute("dialog .limbs.line", "d") == "M10,20 30,45"
    assert tab.get_attribute("dialog .joints.line", "d") == "M10,20h0M30,45h0"
    assert (tab.locator("dialog .box.line").count(), tab.is_visible("dialog .joints.line")) == (
        bool(box),
        True,
    )
    tab.uncheck("[name=keypoints]")
    assert not tab.is_visible("dialog .joints.line")


def test_a_plug_in_may_give_corners_or_a_mask_alone(show_shapes):
    mask = {"size": [4, 4], "counts": "52203"}
    tab = show_shapes(
        {"reference": {"corners": [[0, 1], [1, 0], [2, 1], [1, 2]]}, "candidate": {"mask": mask}}
    )
    assert tab.get_attribute("dialog .box.line", "d") == "M0,1 1,0 2,1 1,2z"
    assert tab.get_attribute("dialog .mask", "d") == "M1 1h1v2h-1zM2 1h1v2h-1z"


def test_a_plug_in_may_give_maps_readings_and_a_table(show_shapes):
    picture = data_url(Image.new("L", (4, 4)), "png")
    text = {"reference": [["a  b", False], [MARKUP, True]], "candidate": [["", False]]}
    tab = show_shapes(maps={"heat": picture, "cold": picture}, text=text, top=[[MARKUP, 0.5, None]])
    assert texts(tab, "dialog figure:has(.map) figcaption") == ["heat", "cold"]
    assert tab.locator("dialog .readings p").all_inner_texts() == [f"a  b{MARKUP}", ""]
    assert texts(tab, "dialog .top tr:has(td)") == [f"{MARKUP} 0.5 NaN"]


def test_a_notebook_shows_the_page_in_a_frame_that_works(show, explained, tmp_path):
    tab = show(explained)
    (tmp_path / "cell.html").write_text(replace(explained, notes=[MARKUP])._repr_html_(), "utf-8")
    tab.goto((tmp_path / "cell.html").as_uri())
    frame = tab.frame_locator("iframe")
    frame.locator(".spotlight .opener").click()
    expect(frame.locator("#viewed")).to_have_text("Image 3")
    assert (texts(tab, "summary")[0].split()[0], tab.locator("img").count()) == ("DIFFERENT", 0)


def test_without_scripts_the_summary_shows(browser, explained):
    tab = browser.new_page(java_script_enabled=False)
    tab.set_content(page({"": replace(explained, notes=[MARKUP])}))
    assert ("do not ship" in tab.inner_text("pre"), tab.locator("img").count()) == (True, 0)
    tab.close()


def test_a_set_too_large_to_draw_is_listed_whole_in_pages(browser, show, tmp_path):
    """The benchmark's small twin."""
    verdict = large_report.faulty_set(tmp_path, images=12, objects=5)
    tab = show(verdict, room=10**6, at={"sort": "image"})
    [path] = tmp_path.glob("*.html")
    assert path.stat().st_size < 10**6
    large_report.opened(browser, path, verdict)
    seen = []
    for _ in range(3):
        seen += texts(tab, ".rows bdi")
        tab.locator(".pages button").last.dispatch_event("click")
    assert seen == np.repeat(large_report.names(12), 5).tolist()
    assert "of 12 images have pictures" in tab.inner_text(".count")
