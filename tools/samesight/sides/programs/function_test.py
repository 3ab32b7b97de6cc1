import sys
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import samesight
from samesight import SamesightError
from samesight.cli import main
from samesight.testing import grid_app
from samesight.testing.toy_programs import enter_project, shift_app
from testkit.toy_onnx import channel_classifier


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    enter_project(tmp_path, monkeypatch)


def logits(rgb):
    return np.asarray(rgb).mean((0, 1))[None] / 255 * 8


def test_a_function_is_a_port_or_a_reference_and_an_edit_is_seen():
    sides = "model.onnx", "predict:app.py:rows"
    for model, against in (sides, sides[::-1], (grid_app.rows, sides[1])):
        assert samesight.check(model, "photos", against=against).same
    shift_app(3)
    for model, against in (sides, sides[::-1], (grid_app.rows, sides[1])):
        verdict = samesight.explain(model, "photos", against=against)
        assert (verdict.exit_status, [cause.id for cause in verdict.causes]) == (1, ["box_shift"])


def test_the_model_runs_again_to_find_a_fault_in_the_input():
    channel_classifier(Path("classes.onnx"))
    assert samesight.check("classes.onnx", "photos", against=logits).same
    for sides in (("classes.onnx", lambda bgr: logits(bgr)), (lambda bgr: logits(bgr), "classes.onnx")):
        verdict = samesight.check(sides[0], "photos", against=sides[1], precision="fp32")
        assert [cause.id for cause in verdict.causes] == ["channel_order"]


def test_results_have_sizes_and_thumbnails_and_can_be_compared_later(capsys):
    assert main(["run", "predict:app.py:rows", "photos", "--out", "app.json"]) == 0
    assert "as a path, going by its parameter's name" in capsys.readouterr().out
    own, ours = samesight.load_results("app.json"), samesight.run("model.onnx", "photos")
    assert [(x.width, x.thumbnail) for x in own.images.values()] == [
        (64, x.thumbnail) for x in ours.images.values()
    ]
    assert samesight.compare(ours, own).same


@pytest.mark.parametrize(
    ("parameter", "body", "stated", "words"),
    [
        ("x: str", "Image.open(x + '')", "", "a path, going by its annotation"),
        ("image_file", "Image.open(x.resolve())", "", "a pathlib.Path, going by its parameter's name"),
        ("x: Image.Image", "x.convert('RGB')", "", "a PIL image in RGB, going by its annotation"),
        ("frameBgr: 'np.ndarray'", "x[..., ::-1]", "", "an array in BGR, going by its parameter's name"),
        ("file: bytes", "Image.open(io.BytesIO(x))", "", "its file's bytes, going by its annotation"),
        ("x: np.ndarray", "x[:, :]", "", "an array in RGB, going by its annotation. Say what it takes"),
        ("x", "Image.open(x)", "", "a path, the first form that it accepted"),
        ("x", "x.convert('RGB')", "", "a PIL image in RGB, the first form"),
        (
            "x",
            "x.reshape(x.shape)",
            "",
            "an array in RGB, the first form that it accepted. Say what it takes",
        ),
        ("path", "x[..., ::-1]", ":bgr", ""),
    ],
)
def test_it_gets_what_it_asks_for_and_the_summary_says_so(parameter, body, stated, words):
    Path("own.py").write_text(
        "import io\nimport numpy as np\nfrom PIL import Image\n"
        f"def see({parameter}):\n    x = {parameter.partition(':')[0]}\n    return np.asarray({body}).mean((0, 1))\n"
    )
    results = samesight.run(f"predict:own.py:see{stated}", "photos")
    expected = np.asarray(Image.open("photos/1.png")).mean((0, 1))
    assert samesight.compare(results.by_image[1], expected, precision="fp32").same
    assert words in " ".join(results.notes) if words else not results.notes


def test_the_order_of_channels_is_not_guessed_for_code_that_uses_opencv():
    Path("own.py").write_text("def see(image):\n    return image.mean((0, 1))  # From cv2.imread.\n")
    with pytest.raises(SamesightError, match=r"in BGR.*predict:own\.py:see:bgr"):
        samesight.run("predict:own.py:see", "photos")
    assert len(samesight.run("predict:own.py:see:bgr", "photos").by_image) == 4


@pytest.mark.parametrize(
    ("failing", "words"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: sys.exit(0), "SystemExit"),
        (lambda: None, "None"),
        (lambda: "a text", "gave text"),
        (object, "object"),
    ],
)
def test_a_failed_call_is_no_image_without_objects(failing, words):
    def detect(path):
        return failing() if path.endswith("2.png") else grid_app.rows(path)

    verdict = samesight.check("model.onnx", "photos", against=detect)
    assert (verdict.exit_status, list(verdict.skipped)) == (2, [2])
    assert words in verdict.skipped[2]


def test_an_error_names_the_users_line():
    Path("own.py").write_text("def see(rgb):\n    return rgb.absent\n")
    with pytest.raises(SamesightError, match=r"AttributeError.*own\.py, line 2"):
        samesight.run("predict:own.py:see", "photos")


def test_classes_given_by_name_are_looked_up_in_the_models_labels():
    names = ["cat", "dog", "cup"]

    def detect(path):
        return [
            {"ltwh": x["bbox"], "score": x["score"], "label": names[x["category_id"]]}
            for x in grid_app.rows(path)
        ]

    assert samesight.check("model.onnx", "photos", against=detect, labels=names).same


def test_it_lists_its_modules_and_what_it_reads_and_no_output_replaces_them():
    Path("gain.txt").write_text("1")
    Path("own.py").write_text(
        "import app\nNET = 'model.onnx'\ndef see(path):\n    open('gain.txt').close()\n    return app.rows(path)\n"
    )
    files = samesight.run("predict:own.py:see", "photos").files
    assert {path.name for path in files} == {"own.py", "app.py", "gain.txt", "model.onnx"}
    for name in ("app.py", "gain.txt"):
        with pytest.raises(SamesightError, match="would overwrite"):
            samesight.run("predict:own.py:see", "photos", out=name)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run APP photos --on openvino", "--on is for a model"),
        ("run APP photos --size 32", "--size is for a model"),
        ("run APP photos --batch 2", "--batch is for a model"),
        ("run APP photos --ray local", "--ray is for a model"),
        ("run APP photos --weights model.onnx", "--weights is for a model"),
        ("run APP photos --timeout 3", "--timeout is the time limit"),
        ("run predict:app.py photos", "names no function"),
        ("run predict:app.py:rows:grb photos", "names no function"),
        ("run predict:app.py:absent photos", "cannot import"),
        ("run predict:os:getcwd photos", "cannot be called with one image"),
        ("check APP photos", "--against"),
        ("check model.onnx photos --against APP --on openvino", "--on is for a model"),
        ("check model.onnx photos --against APP --against-set size=8", "--against-set size is for a model"),
        ("explain model.onnx photos --against APP --save piece", "--save writes a layer"),
        ("bench model.onnx photos --against model.onnx", "bench takes a program"),
        ("convert APP --out a.onnx", "is a program"),
        ("repair APP photos --on onnxruntime:fp16", "is a program"),
    ],
)
def test_what_makes_no_sense_for_a_program_is_refused(words, message, capsys):
    assert main(words.replace("APP", "predict:app.py:rows").split()) == 2
    assert message in capsys.readouterr().err


def test_bench_times_a_program_alone_or_beside_its_model_and_checks_it():
    alone = samesight.bench("predict:app.py:rows", "photos", runs=4, save_baseline="speed.json")
    assert (alone.exit_status, [row.runner for row in alone.rows]) == (0, ["reference program", "program"])
    shift_app(3)
    Path("app.py").write_text(
        Path("app.py")
        .read_text()
        .replace("def rows(path):", "def rows(path):\n    __import__('time').sleep(0.04)")
    )
    beside = samesight.bench(
        "model.onnx", "photos", against="predict:app.py:rows", runs=4, baseline="speed.json"
    )
    assert (beside.rows[1].verdict.exit_status, beside.speeds[0].slower) == (1, True)
    assert beside.rows[1].median_s >= 0.04
    assert "program is SLOWER" in str(beside)


@pytest.mark.parametrize("buffers", [1, 3])
def test_a_result_that_a_later_call_overwrites_is_a_fault(buffers):
    channel_classifier(Path("classes.onnx"))
    ring = cycle(np.zeros((buffers, 1, 3)))

    def reusing(rgb):
        buffer = next(ring)
        buffer[:] = logits(rgb)
        return buffer

    verdict = samesight.check("classes.onnx", "photos", against=reusing)
    assert (verdict.status, [(x.id, x.part) for x in verdict.causes]) == (
        "different",
        [("output_overwritten", "output")],
    )
    assert samesight.check("classes.onnx", "photos", against=reusing, accept=["output_overwritten"]).same
    assert samesight.check(reusing, "photos", against="classes.onnx").same
    assert (
        samesight.compare(*(samesight.run(side, "photos") for side in (logits, reusing))).status
        == "could not tell"
    )


def test_so_is_a_list_that_each_call_fills_anew():
    rows = []

    def refilling(path):
        rows[:] = grid_app.rows(path)
        return rows

    assert [x.id for x in samesight.check("model.onnx", "photos", against=refilling).causes] == [
        "output_overwritten"
    ]
