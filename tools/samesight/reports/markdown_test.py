import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from samesight import Detections, SamesightError, compare, write_reports
from samesight.core.findings import Cause, Status
from samesight.core.trail import ONLY_QUANTISATION, Ranking, Trail
from samesight.core.words import printable
from samesight.diagnosis.repair.outcome import Repair
from samesight.reports.markdown import markdown, plain
from samesight.testing.sample_verdicts import MARKUP, detections_verdict, int8_repair
from samesight.testing.scenes import detect

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
HOSTILE = f"{MARKUP} | [a](b) ![c](d) `e` **f** ~~g~~ \n# h\n```"


def words(inline):
    assert {child.type for child in inline.children} <= {"text"}
    return "".join(child.content for child in inline.children).replace("\N{WORD JOINER}", "")


@given(st.text("ab1 \n\\`*_[]()<>&|~$#@:+-=.!/;\N{RIGHT-TO-LEFT OVERRIDE}", min_size=1).filter(str.strip))
@example(HOSTILE)
@example("1. a")
@example("a_b __c__ _d_")
@example("&amp; &#35;")
def test_any_text_is_shown_as_it_is_in_a_paragraph_a_list_and_a_table(text):
    for form in ("{}", "- {}", "| {} |\n| --- |"):
        [inline] = [token for token in PARSER.parse(form.format(plain(text))) if token.type == "inline"]
        assert words(inline) == printable(text).strip()


@pytest.mark.parametrize("text", ["@team", "#12", "GH-12", ":tada:", "https://a.example", "www.a.example"])
def test_github_makes_no_mention_link_or_emoji_of_a_name(text):
    assert text not in PARSER.render(plain(text))


def test_flags_in_a_sentence_can_be_copied():
    assert plain("Give --on openvino:int8 for my_model.onnx") == "Give --on openvino:int8 for my_model.onnx"


def test_the_summary_answers_first_and_names_add_no_markup():
    cause = Cause("channel_order", HOSTILE, 0.25, 1, True, ("--against-set", "labels=```\n<b>"))
    verdict = detections_verdict(cat=HOSTILE, causes=[cause], notes=[HOSTILE], skipped={9: HOSTILE})
    text = markdown({HOSTILE: replace(verdict, candidate=replace(verdict.candidate, name=HOSTILE))})
    assert text.startswith("## \N{CROSS MARK} Different: do not ship")
    assert "- **Which part is at fault:** The input code." in text
    tags = set(re.findall(r"<(\w+)", PARSER.render(text)))
    blocks = {"h2", "h3", "p", "ul", "li", "pre", "table", "thead", "tbody", "tr", "th", "td"}
    assert tags - blocks == {"strong", "code", "details", "summary"}
    [fence] = [token for token in PARSER.parse(text) if token.type == "fence"]
    assert fence.content == "--against-set 'labels=```\\n<b>'\n"


def test_a_loss_from_quantising_is_put_on_the_network_with_what_to_do():
    verdict = detections_verdict(clues=[ONLY_QUANTISATION])
    ranking = Ranking([], 90, 12, (65, 1), 0.4, "Leave conv7 in float.")
    ranked = replace(verdict, trail=Trail("3", [], [], 0.01, None, None, False, 1, ranking=ranking))
    for found, advice in ((verdict, "`samesight repair`"), (ranked, "from 65% to 1%. Leave conv7 in float.")):
        first_screen = markdown({"": found}).partition("### The worst")[0]
        assert "at fault:** The network." in first_screen and advice in first_screen


def test_what_a_same_rests_on_is_not_folded_away():
    text = markdown(
        {"": detections_verdict(status=Status.SAME, faults=[], reasons=[], notes=["Assumed: RGB."])}
    )
    assert ("Assumed: RGB." in text, "<details>" in text) == (True, False)


def test_it_fits_in_a_comment():
    verdict = detections_verdict(notes=[f"{index}" + "*" * 2000 for index in range(99)])
    text = markdown(dict.fromkeys("abcdefgh", verdict))
    assert 40_000 < len(text) < 65_536
    assert text.endswith("The rest is in the HTML and JSON reports.*\n")


def test_the_line_of_python_mends_the_boxes():
    reference = detect()
    shifted = {
        key: Detections(own.boxes + np.tile([7, -3], 2), own.scores, own.classes)
        for key, own in reference.by_image.items()
    }
    tokens = PARSER.parse(markdown({"": compare(reference, replace(reference, by_image=shifted))}))
    [line] = [token.content for token in tokens if token.info == "python"]
    corner = dict(zip("xy", shifted[0].boxes[0], strict=False))
    exec(line, corner)
    assert [corner["x"], corner["y"]] == pytest.approx(reference.by_image[0].boxes[0, :2], abs=0.01)


def test_a_repair_has_its_trade_and_its_verdict(tmp_path):
    write_reports(int8_repair(), markdown=tmp_path / "r.md")
    text = (tmp_path / "r.md").read_text("utf-8")
    assert "| 2 (chosen) | 2 of 9 layers computed in float | 1 MB | 4 ms | same, loses 1% |" in text
    assert "Same: fit to ship" in text


def test_a_repair_that_judged_nothing_has_no_json(tmp_path):
    unfinished = Repair(model="toy", on="openvino:bf16", searched=9, trials=1, resumed=0, finished=False)
    write_reports(unfinished, markdown=tmp_path / "r.md", html=tmp_path / "r.html")
    assert "The budget ran out." in (tmp_path / "r.md").read_text()
    with pytest.raises(SamesightError, match="judged no mix"):
        write_reports(unfinished, json=tmp_path / "r.json")
