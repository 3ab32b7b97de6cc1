"""The command as a shell sees it: statuses, streams and files."""

import json
import logging
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import samesight
from samesight.cli import main
from samesight.commands.bench import Benchmark, Row
from samesight.testing.sample_results import sample_results
from samesight.testing.sample_verdicts import detections_verdict, int8_repair

ROWS = [{"image_id": n, "category_id": 1, "bbox": [n, 9, 40, 80], "score": 0.9} for n in range(5)]
FRAMEWORKS = {"torch", "torchvision", "transformers", "onnx", "onnxruntime", "openvino", "skimage"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("TEST_UNDECLARED_OUTPUTS_DIR", "XML_OUTPUT_FILE", "SAMESIGHT_DEBUG"):
        monkeypatch.delenv(name, raising=False)
    Path("a.json").write_text(json.dumps(ROWS))
    Path("b.json").write_text(json.dumps([row | {"category_id": 2} for row in ROWS]))
    Path("none.json").write_text("[]")
    Path("torn.json").write_text(json.dumps(ROWS)[:-9])


def python(*arguments, env=(), **options):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), **dict(env)}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run(
        [sys.executable, "-B", *arguments], env=environment, text=True, check=False, **options
    )


def shell(line, **options):
    return python("-m", "samesight", *line.split(), **options)


@pytest.mark.parametrize(
    ("files", "status", "verdict"),
    [
        ("a.json a.json", 0, "same"),
        ("a.json b.json", 1, "different"),
        ("none.json none.json", 2, "could not tell"),
    ],
)
def test_status_summary_and_reports_agree(capsys, files, status, verdict):
    assert (
        main(f"compare {files} --json r.json --junit out/r.xml --html r.html --markdown r.md".split())
        == status
    )
    out, err = capsys.readouterr()
    assert (out.split("  ")[0], err) == (verdict.upper(), "")
    assert json.loads(Path("r.json").read_bytes())["verdict"] == verdict
    case = ElementTree.parse("out/r.xml").find(".//testcase")
    assert case[0].tag == ("system-out", "failure", "error")[status]
    assert f'"verdict":"{verdict}"' in Path("r.html").read_text("utf-8")
    assert verdict in Path("r.md").read_text("utf-8").splitlines()[0].lower()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("compare a.json absent.json", "cannot read absent.json"),
        ("compare a.json \x1b[2J.json", r"cannot read \x1b[2J.json"),
        ("compare torn.json a.json", "torn.json is not valid JSON"),
        ("compare . a.json", "torn.json is not valid JSON"),
        ("compare a.json b.json --min-score 50", "--min-score is 50"),
        ("compare a.json b.json --min-score nan", "--min-score is nan"),
        ("compare a.json b.json --precision fp7", "fp7"),
        ("compare a.json b.json --labels absent.txt", "absent.txt"),
        ("compare a.json b.json --html r.html --images absent", "absent matches no file"),
        ("compare a.json b.json --json ./b.json", "--json would overwrite the candidate"),
        ("compare a.json b.json --json r --html r", "--html would overwrite --json"),
        ("compare a.json b.json --html .", "it is a folder"),
        ("run model.onnx --out 1.jpg 2.jpg", "--out would write to an image"),
        ("check model.onnx 1.jpg --against b.onnx --against-set bgr", "--against-set bgr has no value"),
    ],
)
def test_bad_input_gives_one_line_and_touches_nothing(capsys, line, cause):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(line.split()) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("error", "status"), [(ZeroDivisionError, 2), (MemoryError, 2), (KeyboardInterrupt, 130)]
)
def test_a_crash_never_reads_as_different(monkeypatch, error, status):
    def crash(**options):
        raise error

    monkeypatch.setattr(samesight, "compare", crash)
    assert main(["compare", "a.json", "b.json"]) == status


def test_a_full_disk_keeps_the_old_reports_and_still_gives_the_verdict():
    resource = pytest.importorskip("resource")
    Path("r.json").write_text("old")
    before = set(Path().iterdir())
    done = shell(
        "compare a.json a.json --json r.json --html r.html",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000)),
    )
    assert (done.returncode, done.stdout[:4], done.stderr.count("\n")) == (2, "SAME", 1)
    assert "cannot write r.html" in done.stderr
    assert (Path("r.json").read_text(), set(Path().iterdir())) == ("old", before)


def test_a_full_disk_under_standard_output():
    resource = pytest.importorskip("resource")
    with Path("log").open("w") as log:
        done = shell(
            "compare a.json a.json",
            stdout=log,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9)),
        )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "cannot write to standard output" in done.stderr


@pytest.mark.parametrize(
    ("files", "status"), [("a.json a.json", 0), ("a.json b.json", 1), ("a.json torn.json", 2), ("", 2)]
)
@pytest.mark.parametrize(
    "spoil",
    [lambda: os.closerange(0, 3), lambda: os.dup2(os.open("/dev/full", os.O_WRONLY), 2)],
    ids=["closed", "full"],
)
def test_a_stream_that_is_closed_or_full_does_not_change_the_status(files, status, spoil):
    assert shell(f"compare {files}", preexec_fn=spoil).returncode == status


def test_control_characters_in_a_log_line_are_spelled_out(monkeypatch, capsys):
    monkeypatch.setattr(
        samesight, "doctor", lambda: logging.getLogger("samesight").info("Loading %s", "a\x1b[2J\n")
    )
    main(["doctor"])
    assert capsys.readouterr().err == "Loading a\\x1b[2J\\n\n"


def test_a_reader_that_left_does_not_change_the_status():
    reader, writer = os.pipe()
    os.close(reader)
    done = shell("compare a.json b.json", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, "")


def test_a_piped_report_is_alone_on_standard_output_and_an_ascii_terminal_copes():
    Path("labels.txt").write_text("x\ncafé\n", "utf-8")
    done = shell(
        "compare a.json b.json --labels labels.txt --json /dev/stdout", env={"PYTHONIOENCODING": "ascii"}
    )
    assert json.loads(done.stdout)["verdict"] == "different"
    assert r"caf\xe9" in done.stderr


def test_under_bazel_junit_is_the_test_s_result_and_among_its_outputs(monkeypatch):
    monkeypatch.setenv("XML_OUTPUT_FILE", "test.xml")
    monkeypatch.setenv("TEST_UNDECLARED_OUTPUTS_DIR", "outputs")
    assert [main(["compare", "a.json", other]) for other in ("b.json", "a.json")] == [1, 0]
    failures = [ElementTree.parse(path).getroot().get("failures") for path in Path("outputs").iterdir()]
    assert sorted(failures) == ["0", "6"]
    assert ElementTree.parse("test.xml").getroot().get("failures") == "6"


@pytest.mark.parametrize(
    ("line", "unwanted"),
    [
        ("--help", FRAMEWORKS | {"numpy", "PIL", "scipy"}),
        ("compare a.json a.json --html r.html", FRAMEWORKS | {"scipy"}),
        ("compare a.json b.json", FRAMEWORKS | {"scipy"}),
    ],
)
def test_no_framework_is_loaded(line, unwanted):
    # -X importtime also lists an import that fails, so this holds where the frameworks are absent.
    done = python("-X", "importtime", "-m", "samesight", *line.split())
    imported = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
    assert done.returncode == ("b.json" in line)
    assert "samesight.cli" in imported
    assert not {name.partition(".")[0] for name in imported} & unwanted


@pytest.mark.parametrize(
    ("kind", "line"),
    [
        ("detections", "12: café sign 0.88"),
        ("classes", "12: café sign 0.75; cat 0.25"),
        ("segmentation", "12: cat 0.75; café sign 0.25"),
        ("tensors", "12: logits [1, 2]"),
    ],
)
def test_run_lists_what_it_saw_and_names_the_bad_image(capsys, monkeypatch, kind, line):
    monkeypatch.setattr(samesight, "run", lambda **options: sample_results(kind))
    assert main(["run", "model.onnx", "photos"]) == 2
    out, err = capsys.readouterr()
    assert (out.splitlines()[0], err) == (line, "samesight: cannot read the image torn.png\n")


def test_bench_writes_its_reports(monkeypatch):
    figures = dict.fromkeys(
        ("compile_s", "warmup_s", "median_s", "p99_s", "images_per_s", "peak_memory_mb"), 1.0
    )
    rows = [
        Row(runner=runner, device="cpu", cached=True, verdict=verdict, **figures)
        for runner, verdict in (("torch:fp32", None), ("openvino:bf16", detections_verdict()))
    ]
    monkeypatch.setattr(samesight, "bench", lambda **options: Benchmark("toy", 2, 20, rows))
    assert main(["bench", "model.onnx", "--json", "r.json", "--junit", "r.xml", "--html", "r.html"]) == 1
    assert [row["verdict"] for row in json.loads(Path("r.json").read_bytes())["rows"]] == [None, "different"]
    assert ElementTree.parse("r.xml").getroot().get("failures") == "2"
    assert '"title":"openvino:bf16"' in Path("r.html").read_text("utf-8")


def test_repair_writes_its_page_and_markdown(monkeypatch):
    monkeypatch.setattr(samesight, "repair", lambda **options: int8_repair())
    flags = ["--on", "openvino:int8", "--html", "r.html", "--markdown", "r.md"]
    assert main(["repair", "model.onnx", "photos", *flags]) == 0
    assert all("2 (chosen)" in Path(name).read_text("utf-8") for name in ("r.html", "r.md"))
