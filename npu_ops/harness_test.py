"""Rotated detections in the harness, which gets their IoU from this package."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest

import samesight
from samesight import Detections, SamesightError, compare
from samesight.plugin import Settings, Size
from samesight.plugin.testing import choose, decode, save_results
from samesight.plugin.vision import place


def harbour(seed=0, noise=0.0, change=lambda boxes: boxes):
    """Long boxes side by side, which upright bounds would confuse. A noise of 1 is about bf16's."""
    scene, rounding, found = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1]), {}
    for image in range(20):
        angle, berths = scene.uniform(-math.pi, math.pi), np.arange(8) * 22
        centres = scene.uniform(250, 350, 2) + berths[:, None] * [-math.sin(angle), math.cos(angle)]
        sides = scene.uniform([60, 10], [160, 18], (8, 2))
        boxes = np.column_stack([centres, sides, angle + scene.normal(0, 0.03, 8)])
        boxes += noise * rounding.standard_t(4, (8, 5)) * [0.1, 0.1, 0.15, 0.05, 0.003]
        logits = scene.normal(1, 2, 8) + noise * 0.05 * rounding.standard_t(4, 8)
        found[image] = Detections(change(boxes), 1 / (1 + np.exp(-logits)), scene.integers(0, 3, 8))
    return found | {20: Detections([], [], [])}


def in_degrees(boxes):
    return boxes * [1, 1, 1, 1, -180 / math.pi]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "change",
    [
        lambda boxes: boxes,
        lambda boxes: boxes + np.array([0, 0, 0, 0, math.pi]),
        lambda boxes: boxes[:, [0, 1, 3, 2, 4]] - [0, 0, 0, 0, math.pi / 2],
    ],
)
def test_rounding_and_another_convention_are_the_same(seed, change):
    verdict = compare(harbour(seed), harbour(seed, 1, change))
    assert verdict.same, str(verdict)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda boxes: boxes + np.array([0, 0, 0, 0, math.radians(1)]), "degrees clockwise"),
        (lambda boxes: boxes + np.array([0.5, 0, 0, 0, 0]), "px to the right"),
        (lambda boxes: boxes * [1, 1, 1.01, 1, 1], "wider"),
        (lambda boxes: boxes * [1, 1, 1, 1, -1], "differ"),
        (lambda boxes: boxes[:, [0, 1, 3, 2, 4]], "differ"),
        (lambda boxes: boxes * [1, 1, 1, 1, math.nan], "NaN"),
        (in_degrees, "differ"),
    ],
)
def test_faults_are_found(change, said):
    verdict = compare(harbour(), harbour(0, 1, change))
    assert (verdict.status, said in str(verdict)) == ("different", True), str(verdict)


def test_degrees_on_both_sides_are_read_as_detectron2s():
    verdict = compare(harbour(0, 0, in_degrees), harbour(0, 1, in_degrees))
    assert (verdict.same, "read as degrees" in str(verdict)) == (True, True)
    np.testing.assert_allclose(verdict.reference.by_image[0].boxes, harbour()[0].boxes)


def test_upright_boxes_are_not_compared_with_rotated_ones():
    with pytest.raises(SamesightError, match="five numbers for all"):
        compare(harbour(), harbour(change=lambda boxes: boxes[:, :4]))


def test_the_command_compares_files_and_draws_them_without_torch(tmp_path):
    for name, found in (("a", harbour()), ("b", harbour(0, 1, lambda boxes: boxes * [1, 1, 1, 1, -1]))):
        save_results(samesight.Results(by_image=found, precision="fp16"), tmp_path / f"{name}.json")
    script = (
        f"import sys; sys.path[:] = {sys.path!r}; sys.modules['torch'] = None;"
        "from samesight.plugin.testing import main;"
        "sys.exit(main(['compare', 'a.json', 'b.json', '--json', 'r.json', '--html', 'r.html']))"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "")
    report = json.loads((tmp_path / "r.json").read_text())
    drawn = next(each["reference"] for each in report["images"][0]["differences"] if each["reference"])
    assert (report["precision"], len(drawn["bbox"])) == ("fp16", 5)
    assert '"corners":[[' in (tmp_path / "r.html").read_text()


# The image is 128 by 64, so the input shows it at half its size, with 16 rows of padding above.
# The second crosses the first, the third lies on it, and the fourth is of another class.
ROWS = np.array(
    [
        [20, 32, 30, 4, 0.9, 0.1, 0.7],
        [20, 32, 30, 4, 0.8, 0.1, -0.7],
        [21, 33, 30, 4, 0.7, 0.1, 0.7],
        [20, 32, 30, 4, 0.1, 0.6, 0.7],
    ],
    np.float32,
)
RAW = np.pad(ROWS, ((0, 8 * 8 + 4 * 4 + 2 * 2 - len(ROWS)), (0, 0)))
FINAL = np.array(
    [[20, 32, 30, 4, 0.9, 0, 0.7], [20, 32, 30, 4, 0.8, 0, -0.7], [20, 32, 30, 4, 0.6, 1, 0.7], [0] * 7]
)


@pytest.mark.parametrize("table", [RAW.T, RAW, FINAL])
def test_yolos_oriented_boxes_are_decoded(table):
    settings, outputs = Settings(size=Size(64, 64), resize="letterbox"), {"output0": table[None]}
    placement = place(Size(128, 64), settings)
    found = decode(choose(outputs, placement, settings, "yolo-obb"), outputs, placement, settings)
    np.testing.assert_allclose(found.boxes, [[40, 32, 60, 8, angle] for angle in (0.7, -0.7, 0.7)], atol=1e-6)
    assert (found.scores.round(2).tolist(), found.classes.tolist()) == ([0.9, 0.8, 0.6], [0, 0, 1])


def test_a_stretch_keeps_a_boxs_long_axis_and_its_area():
    placement = place(Size(300, 100), Settings(size=Size(100, 100), resize="stretch"))
    [box] = placement.rotated_to_image(np.array([[10, 10, math.sqrt(2), 1, math.pi / 4]]))
    assert box.tolist() == pytest.approx([30, 10, math.sqrt(10), 3 / math.sqrt(5), math.atan2(1, 3)])
