"""The small twin of `scale_benchmark`. It checks results, and leaves time and memory to that."""

import pytest

from samesight.benchmarks import scale_limits, scale_sets
from samesight.benchmarks.command import measured
from samesight.benchmarks.scale import Bench
from samesight.benchmarks.scale_sets import PORTS
from samesight.cli import main

# Writing or unpacking these takes seconds.
SLOW = {"an image's pixels", "results, gzipped"}


@pytest.mark.parametrize("name", [name for name in scale_limits.EXCESSES if name not in SLOW])
def test_an_input_past_a_limit_is_refused_by_name(tmp_path, monkeypatch, capsys, name):
    excess = scale_limits.EXCESSES[name]
    monkeypatch.chdir(tmp_path)
    scale_limits.write_sound_inputs(tmp_path)
    excess.write(tmp_path / excess.file)
    assert main(excess.command.format(excess.file).split()) == 2
    message = capsys.readouterr().err
    assert excess.says in message
    assert excess.file in message


def test_a_detector_is_refused_in_less_memory_than_torch_needs(tmp_path):
    [row] = Bench(tmp_path).limits(["a detector's checkpoint"])
    assert not row.wrong


def test_the_benchmark_tells_a_right_answer_from_a_wrong_one(tmp_path):
    right = PORTS["class ids off by one"]
    ports = {"right": right, "wrong": right._replace(cause="box_scale")}
    rows = Bench(tmp_path).compared(scale_sets.photographs(6, 10), ports, None, scale_sets.with_masks)
    assert [bool(row.wrong) for row in rows] == [False, True, True]


def test_the_peak_memory_is_the_commands_and_not_the_benchmarks(tmp_path):
    ballast = b"x" * 200_000_000
    assert 1_000_000 < measured(["--help"], tmp_path).peak_bytes < len(ballast)
