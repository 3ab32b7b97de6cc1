"""Every cause has a page, which says what is wrong and how to fix it."""

import ast
import re
from pathlib import Path

import samesight
from manual import fixes
from manual.pages import ROOT
from samesight.core.cause_pages import PAGE_OF
from samesight.core.findings import part_of

HARNESS = Path(samesight.__file__).parent
# Whatever is given an id first.
MAKERS = {"Cause", "Fix", "Move", "Reading", "Trial", "Variant"}
# Settings, attributes and keys that only begin like a cause, and trials that stand for no fault.
NO_CAUSES = {"box_", "dimensions", "nms_iou", "nms_tie", "output_half_pixel", "pad_multiple", "yuv_"}
NO_CAUSES |= {"flat", "rounding", "tensor", "view"}


def ids_in_the_code():
    for path in HARNESS.rglob("*.py"):
        place = path.relative_to(HARNESS).as_posix()
        if re.search(r"_test\.py|^(benchmarks|testing)/|cause_pages", place):
            continue
        source = path.read_text()
        is_about_causes = re.search("causes|watching|_fits|class_ids", place)
        if not (is_about_causes or any(f"{maker}(" in source for maker in MAKERS)):
            continue
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") in MAKERS and node.args:
                if isinstance(node.args[0], ast.Constant) and node.args[0].value:
                    yield node.args[0].value
            elif is_about_causes and isinstance(node, ast.Constant) and isinstance(node.value, str):
                has_no_part = node.value in ("image_subset", "object_size")
                if re.fullmatch(r"\w+", node.value) and (part_of(node.value) or has_no_part):
                    yield node.value


def test_every_cause_in_the_code_has_a_page_and_no_other_has():
    assert set(ids_in_the_code()) - NO_CAUSES == PAGE_OF.keys(), "List it in core/cause_pages.py."


def test_each_page_has_a_row_with_a_fix_for_each_of_its_causes():
    assert sorted((cause, page) for cause, page, _ in fixes.rows()) == sorted(PAGE_OF.items())


def test_the_reports_have_the_pages_fixes():
    copied = (HARNESS / "reports/page/fixes.json").read_text("utf-8")
    assert copied == fixes.text(), "Run: tools/dev python -m manual.fixes"


def test_the_list_of_causes_links_to_every_page():
    linked = re.findall(r"\((causes/\w+\.md)\)", (ROOT / "docs/causes.md").read_text())
    assert {f"docs/{page}" for page in linked} == set(PAGE_OF.values())
