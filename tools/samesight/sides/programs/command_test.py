import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import samesight
from samesight import SamesightError
from samesight.cli import main
from samesight.sides.programs import command, outputs
from samesight.testing import grid_app
from samesight.testing.toy_programs import (
    ODD_NAMES,
    PYTHON,
    enter_project,
    have_ended,
    oddly_named,
    script,
    shift_app,
    soon,
)
from testkit.toy_onnx import channel_classifier

FOR_ALL, FOR_EACH = f"cmd:{PYTHON} app.py {{images}} {{out}}", f"cmd:{PYTHON} app.py {{image}}"
# Bazel builds it, and names it from where the test starts.
BUILT = os.environ.get("GRID_APP") and Path(os.environ["GRID_APP"]).absolute()


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    enter_project(tmp_path, monkeypatch)


def check(against, images="photos", **options):
    return samesight.check("model.onnx", images, against=against, **options)


@pytest.mark.parametrize(
    "places", ["{images} {out}", "{images}", "{image}", "{image} {out}", "{images} {out}/all.json"]
)
def test_a_sound_program_is_the_same_however_it_answers(places):
    assert check(f"cmd:{PYTHON} app.py {places}").same


def test_a_command_that_ends_like_a_result_file_is_run_as_either_side(capsys):
    shift_app(3)
    named = f"cmd:{PYTHON} app.py {{images}} {{out}}.json"
    for sides in ((named, "model.onnx"), ("model.onnx", named)):
        assert main(["explain", sides[0], "photos", "--against", sides[1], "--json", "report.json"]) == 1
        assert [cause["id"] for cause in json.loads(Path("report.json").read_text())["causes"]] == [
            "box_shift"
        ]


def test_a_command_can_print_a_map_of_classes():
    results = samesight.run(
        f"cmd:{script('print(json.dumps(dict(class_map=[[0, 2], [1, 1]])))')} {{image}}", "photos"
    )
    assert results.by_image[0].classes.tolist() == [[0, 2], [1, 1]]


_EACH = "images = {x.name: [[int(x.stem), 1]] for x in Path(sys.argv[1]).iterdir()}\n"
_INTO_A_FOLDER = f"{_EACH}os.mkdir(out := sys.argv[2])\nfor name, own in images.items(): "
_AS_A_PICTURE = "app.Image.fromarray(app.np.uint8(own))"


@pytest.mark.parametrize(
    ("body", "places"),
    [
        (
            _EACH + "print('[INFO] ready\\n', json.dumps({k: {'class_map': x} for k, x in images.items()}))",
            "",
        ),
        (_EACH + "for name, own in images.items(): print(json.dumps({name: {'class_map': own}}))", ""),
        (_INTO_A_FOLDER + "Path(out, name + '.json').write_text(json.dumps({'class_map': own}))", "{out}"),
        (_INTO_A_FOLDER + _AS_A_PICTURE + ".convert('P').save(Path(out, name))", "{out}"),
    ],
)
def test_one_call_can_give_each_image_what_a_function_would_return(body, places):
    results = samesight.run(f"cmd:{script(body)} {{images}} {places}", "photos")
    assert {key: x.classes.tolist() for key, x in results.by_image.items()} == {k: [[k, 1]] for k in range(4)}


def test_a_map_in_colours_is_refused_and_a_missing_one_is_a_failure():
    coloured = script(_INTO_A_FOLDER + _AS_A_PICTURE + ".convert('RGB').save(Path(out, name))")
    with pytest.raises(SamesightError, match=r"0\.png has colours"):
        samesight.run(f"cmd:{coloured} {{images}} {{out}}", "photos")
    lacking = script(
        _EACH + "print(json.dumps({k: {'class_map': x} for k, x in images.items() if k != '2.png'}))"
    )
    assert list(samesight.run(f"cmd:{lacking} {{images}}", "photos").failures) == [2]


def test_a_program_in_cpp():
    if BUILT:
        shutil.copy(BUILT, "app")
    elif shutil.which("c++"):
        subprocess.run(
            ["c++", "-std=c++17", Path(grid_app.__file__).with_suffix(".cc"), "-o", "app"], check=True
        )
    else:
        pytest.skip("needs a C++ compiler")
    for path in Path("photos").glob("*.png"):
        Image.open(path).save(path.with_suffix(".ppm"))
    assert check("cmd:./app {images} {out}", "photos/*.ppm").same
    assert [cause.id for cause in check("cmd:./app {images} {out} 3", "photos/*.ppm").causes] == ["box_shift"]
    # Its bytes are the pixels, which its own arithmetic scales.
    [cause] = check("cmd:./app {images} {out} 0 backwards", "photos/*.ppm").causes
    assert ("upside down" in cause.text, "input tensor" in cause.details["evidence"]) == (True, True)
    with pytest.raises(SamesightError, match=r'status 3.*cannot read "\d.png"'):
        check("cmd:./app {images} {out}", "photos/*.png")


@pytest.mark.parametrize(
    "named",
    [
        FOR_ALL,
        FOR_EACH,
        f"cmd:sh -c \"{PYTHON} app.py '{{image}}' | cat\"",
        f'cmd:sh -c "{PYTHON} app.py {{image}}"',
    ],
)
def test_file_names_stay_text(named):
    verdict = check(named, oddly_named())
    assert (verdict.same, len(verdict.candidate.by_image)) == (True, len(ODD_NAMES))
    assert not Path("marked").exists()


def test_namesakes_go_in_calls_of_their_own_and_originals_are_not_touched():
    for folder, source in (("a", 0), ("b", 1)):
        Path("cameras", folder).mkdir(parents=True)
        shutil.copy(f"photos/{source}.png", f"cameras/{folder}/frame.png")
    drawing = script("app.main(*sys.argv[1:])\nfor path in Path(sys.argv[1]).iterdir(): path.write_text('')")
    assert check(f"cmd:{drawing} {{images}} {{out}}", "cameras").same
    assert Path("cameras/b/frame.png").read_bytes() == Path("photos/1.png").read_bytes()


def test_absent_means_empty_in_a_list_and_is_counted():
    Image.new("RGB", (64, 64)).save("photos/night.png")
    Path("photos/broken.png").write_text("no image")
    verdict = check(FOR_ALL)
    assert (list(verdict.skipped), verdict.faults, len(verdict.candidate.by_image["night"])) == (
        ["broken"],
        [],
        0,
    )
    assert "no results for 1 of 5 images" in str(verdict)


FILES = """
out = Path(sys.argv[2], "labels")
out.mkdir(parents=True)
for path in Path(sys.argv[1]).iterdir():
    if rows := app.rows(path):
        {}
"""
TEXTS = FILES.format("(out / f'{path.stem}.txt').write_text(app.lines(path))")
DOCUMENTS = FILES.format("(out / f'{path.stem}.json').write_text(json.dumps(rows))")


@pytest.mark.parametrize(
    ("body", "places"),
    [
        (TEXTS, "{images} {out}"),
        (TEXTS, "{images} {out}/"),
        (DOCUMENTS, "{images} {out}"),
        ("print(end=app.lines(sys.argv[1]))", "{image}"),
        ("for row in app.rows(sys.argv[1]): print(json.dumps(row))", "{image}"),
    ],
    ids=["texts", "texts in our folder", "documents", "printed lines", "printed objects"],
)
def test_a_file_or_lines_for_each_image_and_none_for_no_objects(body, places):
    Image.new("RGB", (64, 64)).save("photos/0.png")
    verdict = check(f"cmd:{script(body)} {places}")
    assert (verdict.same, len(verdict.candidate.by_image[0])) == (True, 0)
    assert "no results for 1 of 4 images" in str(verdict)
    assert not any("written" in note or "printed" in note for note in verdict.notes)


def test_one_printed_object_is_one_detection():
    row = {"xyxy": [1, 2, 30, 40], "score": 0.9, "class_id": 2}
    results = samesight.run(f"cmd:{script(f'print(json.dumps({row}))')} {{image}}", "photos/0.png")
    assert results.by_image[0].boxes.tolist() == [row["xyxy"]]


def test_a_program_that_makes_its_folder_and_finds_nothing_differs():
    assert check("cmd:sh -c 'mkdir {out}' {images}").exit_status == 1


def test_what_a_format_leaves_out_is_known_to_the_verdict():
    unscored = script(
        "print(*(line.rpartition(' ')[0] for line in app.lines(sys.argv[1]).splitlines()), sep='\\n')"
    )
    assert samesight.run(f"cmd:{unscored} {{image}}", "photos/0.png").omissions.scores


def test_a_classifier_prints_its_probabilities():
    channel_classifier(Path("classes.onnx"))
    classifier = script(
        "powers = app.np.exp(app.np.mean(app.Image.open(sys.argv[1]), (0, 1)) / 255 * 8)\n"
        "print(json.dumps({'probabilities': (powers / powers.sum()).tolist()}))"
    )
    verdict = samesight.check("classes.onnx", "photos", against=f"cmd:{classifier} {{image}}")
    assert (verdict.same, verdict.candidate.kind) == (True, "classes")


@pytest.mark.parametrize(
    ("failure", "words"),
    [
        (
            "print('[]'); print('no camera', file=sys.stderr); sys.exit(7)",
            "status 7. Its last lines: no camera",
        ),
        ("sys.exit(0)", "status 0, but printed no results"),
        ("print('cannot open it'); sys.exit(0)", "cannot open it"),
        ("print('[\\n' + json.dumps(app.rows(sys.argv[1])[0])); sys.exit(0)", "not valid"),
        ("os.kill(os.getpid(), 9)", "SIGKILL"),
    ],
)
def test_a_failed_call_is_no_image_without_objects(failure, words):
    failing = script(f"if sys.argv[1].endswith('0.png'):\n    {failure}\napp.main(sys.argv[1])")
    verdict = check(f"cmd:{failing} {{image}}", ["photos/0.png", "photos/1.png"])
    assert (verdict.exit_status, list(verdict.skipped)) == (2, [0])
    assert words in verdict.skipped[0]


@pytest.mark.parametrize(
    ("named", "words"),
    [
        ("cmd:true {images} {out}", "wrote no results"),
        ("cmd:true {images} {out}/", "wrote no results"),
        ("cmd:true {image}", "printed no results.*Give each detection as JSON"),
        ("cmd:sh -c 'echo [] >{out}; seq 20; exit 5' {images}", r"status 5. Its last lines: 13 \| .* \| 20"),
        ("cmd:sh -c 'echo [{ >{out}' {images}", "not valid JSON"),
        ("cmd:cp numbered.json {out} --suffix={images}", "image 41, which it was not given"),
        ("cmd:./absent {image}", r"cannot start \./absent"),
        ("cmd:./app {images} > {out}", "without a shell"),
        ("cmd:./app photos {out}", r"either \{images\} or \{image\}"),
        ("cmd:", r"either \{images\} or \{image\}"),
        ("cmd:./app '{image}", "Check its quotes"),
    ],
)
def test_a_command_that_gives_nothing_to_judge_is_an_error(named, words):
    Path("numbered.json").write_text(
        json.dumps([row | {"image_id": 41} for row in grid_app.rows("photos/0.png")])
    )
    with pytest.raises(SamesightError, match=words):
        samesight.run(named, "photos")


def test_at_the_time_limit_all_that_it_started_is_stopped():
    hanging = "cmd:sh -c 'echo loading; sleep 99 & echo $! >pids; setsid sleep 99 & echo $! $$ >>pids; wait' {image}"
    with pytest.raises(SamesightError, match=r"time limit of 2 s.*loading"):
        samesight.run(hanging, "photos", timeout=2)
    assert have_ended("pids")


def test_what_it_leaves_behind_is_stopped_and_so_is_it_when_we_are_killed():
    samesight.run("cmd:sh -c 'sleep 99 & echo $! >>left; echo []' {image}", "photos")
    assert have_ended("left")
    hanging = "cmd:sh -c 'sleep 99 & echo $! $$ >new; mv new pids; wait' {image}"
    with subprocess.Popen([sys.executable, "-m", "samesight", "run", hanging, "photos"]) as process:
        started = soon(Path("pids").exists)
        process.kill()
    assert started
    assert have_ended("pids")


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_run_goes_on_after_a_failed_call_unless_the_program_has_changed(monkeypatch, is_edited):
    monkeypatch.setattr(command, "MOST_IN_A_CALL", 2)
    flaky = script(
        "names = sorted(os.listdir(sys.argv[1]))\n"
        "if '2.png' in names and not os.path.exists('mended'): sys.exit(1)\n"
        "open(sys.argv[3], 'a').write(f'{len(names)} ')\napp.main(*sys.argv[1:3])"
    )
    named = f"cmd:{flaky} {{images}} {{out}} calls.log"
    with pytest.raises(SamesightError, match="status 1"):
        samesight.run(named, "photos")
    Path("mended").touch()
    if is_edited:
        Path("app.py").write_text(Path("app.py").read_text() + "# Edited.\n")
    results = samesight.run(named, "photos")
    assert Path("calls.log").read_text() == ("2 1 2 2 " if is_edited else "2 1 2 ")
    assert ({path.name for path in results.files}, len(results.by_image)) == ({"run.py", "app.py"}, 4)


def test_a_later_call_that_writes_no_list_has_failed(monkeypatch):
    monkeypatch.setattr(command, "MOST_IN_A_CALL", 2)
    lazy = script("if '0.png' in os.listdir(sys.argv[1]): app.main(*sys.argv[1:])")
    assert list(samesight.run(f"cmd:{lazy} {{images}} {{out}}", "photos").failures) == [2, 3]


ROWS = st.lists(
    st.fixed_dictionaries({"bbox": st.lists(st.integers(), min_size=4, max_size=4)}), min_size=1, max_size=3
)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(ROWS, st.sampled_from([None, 0, 2]), st.data())
def test_json_is_found_in_a_log_and_a_part_of_it_never_passes_for_the_whole(rows, indent, data):
    log, text = "[INFO] {ready}\n[12:00:01] 3 objects\n", json.dumps(rows, indent=indent)
    assert outputs.json_among(f"{log}{text}\n{log}") == rows
    with pytest.raises(SamesightError):
        outputs.json_among(log + text[: data.draw(st.integers(1, len(text) - 1))])
