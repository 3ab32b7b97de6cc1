import re
from dataclasses import replace

import pytest

import samesight
from samesight.base.errors import SamesightError
from testkit.toy_images import write_images
from testkit.toy_onnx import channel_classifier, write_onnx

COLUMNS = ["compile", "warm-up", "median", "p99", "images/s", "speed-up", "peak memory"]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("images"))


@pytest.fixture(scope="module")
def benchmark(tmp_path_factory, images):
    model = channel_classifier(tmp_path_factory.mktemp("model") / "model.onnx")
    on = ["openvino", "onnxruntime", "onnxruntime:fp16", "openvino:fp32"]
    return samesight.bench(model, images, on=on, runs=6, device="cpu", threads=1)


def cells(benchmark):
    return [re.split(r"\s{2,}", line.strip()) for line in str(benchmark).splitlines()[2:6]]


def test_the_table_has_each_runner_once_with_its_figures_and_verdict(benchmark):
    head, *rows = cells(benchmark)
    assert head == ["runner", "device", *COLUMNS, "verdict"]
    assert [(row[0], row[-1], len(row)) for row in rows] == [
        ("onnxruntime:fp32", "reference", len(head)),
        ("openvino:fp32", "same", len(head)),
        ("onnxruntime:fp16", "same", len(head)),
    ]
    assert (benchmark.runs, benchmark.exit_status) == (8, 0)


def test_each_figure_is_in_its_own_column(benchmark):
    figures = {"compile_s": 11, "warmup_s": 12, "median_s": 13, "p99_s": 14, "peak_memory_mb": 1500}
    rows = [replace(row, **figures, images_per_s=2 + 3 * index) for index, row in enumerate(benchmark.rows)]
    row = cells(replace(benchmark, rows=rows))[2]
    assert [float(re.match(r"[\d.]+", cell.replace(",", ""))[0]) for cell in row[2:-1]] == [
        11,
        12,
        13,
        14,
        5,
        2.5,
        1500,
    ]


def test_the_document_holds_the_table(benchmark):
    document = benchmark.as_document()
    assert (document["format"], document["version"]) == ("samesight-bench", 1)
    assert [row["verdict"] for row in document["rows"]] == [None, "same", "same"]
    assert len(benchmark.rows[1].verdict.candidate.timing.image_s) == document["runs"] == 8


def test_a_runner_that_computes_something_else_fails_the_benchmark(tmp_path, images):
    # fp16 rounds these weights to nothing.
    graph = """(float[1, 3, H, W] x) => (float[1, 1, H, W] y, float[1, 3, H, W] z)
        <float[1, 3, 1, 1] small = {1e-9, 1e-9, 1e-9}, float gain = {1e9}> {
        faint = Conv(x, small)
        y = Mul(faint, gain)
        z = Neg(x)
    }"""
    benchmark = samesight.bench(write_onnx(tmp_path / "m.onnx", graph), images, on="onnxruntime:fp16", runs=1)
    assert (benchmark.exit_status, cells(benchmark)[2][-1]) == (1, "different")
    assert str(benchmark.rows[1].verdict) in str(benchmark)


def test_a_bad_image_leaves_the_verdict_open(tmp_path, images):
    (tmp_path / "bad.png").touch()
    model = channel_classifier(tmp_path / "model.onnx")
    benchmark = samesight.bench(model, [*images, tmp_path / "bad.png"], on="onnxruntime", runs=1)
    assert benchmark.exit_status == 2
    assert "bad.png" in str(benchmark)


def test_an_error_in_the_child_is_the_users_error(tmp_path, images):
    model = write_onnx(tmp_path / "m.onnx", "(float[1, 3, 4, 4] x) => (float[1, 3] y) { y = Teleport(x) }")
    with pytest.raises(SamesightError, match=r"cannot build .*Teleport"):
        samesight.bench(model, images, on="onnxruntime")


@pytest.mark.manual
def test_a_build_is_counted_as_compilation(tmp_path, images, monkeypatch):
    monkeypatch.setenv("SAMESIGHT_CACHE", str(tmp_path))
    benchmark = samesight.bench("samesight.testing.toy_models:Queries", images, on="onnxruntime", runs=1)
    assert [(row.runner, row.cached) for row in benchmark.rows] == [
        ("torch:fp32", True),
        ("onnxruntime:fp32", False),
    ]
    assert benchmark.exit_status == 0


def test_no_runs_is_refused(images):
    with pytest.raises(SamesightError, match="--runs is 0"):
        samesight.bench("absent.onnx", images, runs=0)


def test_an_int8_file_is_not_called_fp32(tmp_path, images):
    graph = """(float[1, 3, 32, 32] x) => (float[1, 3, 32, 32] y) <float step = {0.01}> {
        codes = QuantizeLinear(x, step)
        y = DequantizeLinear(codes, step)
    }"""
    model, options = write_onnx(tmp_path / "small.onnx", graph), {"on": "onnxruntime", "device": "cpu"}
    assert samesight.run(model, images, **options).name.endswith("small.onnx on onnxruntime:int8")
    rows = samesight.bench(model, images, runs=1, threads=1, **options).rows
    assert {row.runner for row in rows} == {"onnxruntime:int8"}
