import os
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import samesight
from samesight.cli import main
from samesight.core.on_demand import Packed
from samesight.core.results import Result
from samesight.datasets.journal import Journal
from samesight.tasks.detections.judging import blocks
from samesight.testing.toy_cluster import two_nodes
from testkit.toy_images import write_many
from testkit.toy_onnx import grid_detector

RUN = ["run", "model.onnx", "photos", "--on", "onnxruntime", "--quiet", "--out"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_many(tmp_path / "photos", 600)
    grid_detector(Path("model.onnx"))


@pytest.fixture(scope="class")
def cluster():
    with two_nodes() as started:
        yield started


def busy(*titles):
    found = []
    for each in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found += [each] if " ".join(each.cmdline()).startswith(titles) else []
    return found


def actors():
    return busy("ray::_Actor")


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def at_image(monkeypatch, number, act):
    real, added = Journal.add, []

    def add(*arguments):
        added.append(arguments[2])
        if len(added) == number:
            act()
        return real(*arguments)

    monkeypatch.setattr(Journal, "add", add)
    return added


def assert_equal_to_the_local_run(status=0):
    assert main([*RUN, "local.json"]) == status
    assert Path("ray.json").read_bytes() == Path("local.json").read_bytes()
    there, local = (samesight.load_results(name) for name in ("ray.json", "local.json"))
    for part in ("images", "failures", "runner", "precision", "device"):
        assert getattr(there, part) == getattr(local, part)


class TestTwoNodes:
    def test_the_results_are_the_local_ones_though_the_workers_are_killed(self, cluster, monkeypatch):
        killed = []

        def kill_all():
            killed.extend(actors())
            kill(killed)

        Path("photos/7.png").write_text("torn")
        added = at_image(monkeypatch, 1, kill_all)
        assert main([*RUN, "ray.json", "--ray", cluster[0].address]) == 2
        assert len({process.pid for process in killed}) == 2
        assert len(added) == len(set(added)) == 599
        assert_equal_to_the_local_run(status=2)

    def test_the_workers_judge_as_this_machine_does_though_they_are_killed(self, cluster, monkeypatch):
        monkeypatch.setattr(blocks, "_SAMPLE", 1)
        monkeypatch.setattr(blocks, "BLOCK", 1000)
        grid_detector(Path("port.onnx"), shift=0.5)
        unpacked, killed = [], []

        def part(self, keys, real=Packed.part):
            if len(killed) < 2 and (found := busy("ray::_work_on", "ray::IDLE")):
                killed.append(found)
                kill(found)
            return real(self, keys)

        def make(self, key, real=Packed.__getitem__):
            value = real(self, key)
            unpacked.extend([key] * isinstance(value, Result))
            return value

        def judged(**options):
            unpacked.clear()
            verdict = samesight.check(
                "model.onnx", "photos", against="port.onnx", causes=False, fresh=True, threads=1, **options
            )
            return verdict, len(set(unpacked))

        monkeypatch.setattr(Packed, "__getitem__", make)
        monkeypatch.setattr("samesight.datasets.parts._MOST_IMAGES", 50)
        local, read_here = judged()
        monkeypatch.setattr(Packed, "part", part)
        there, read_by_the_driver = judged(ray=cluster[0].address)
        assert killed
        # The sample alone has 100.
        assert (read_here, read_by_the_driver < 50) == (600, True)
        for name in ("status", "reasons", "loss", "measures", "tallies", "findings"):
            assert getattr(there, name) == getattr(local, name)

    @pytest.mark.manual
    def test_an_image_that_kills_every_worker_ends_the_run(self, cluster, capsys):
        Path("fatal.py").write_text("import os\ndef prepare(pixels):\n    os._exit(1)")
        assert main([*RUN, "ray.json", "--ray", cluster[0].address, "--preprocess", "fatal.py:prepare"]) == 2
        assert "a worker on Ray fails" in capsys.readouterr().err

    @pytest.mark.manual
    def test_check_names_the_cause(self, cluster, monkeypatch):
        monkeypatch.setattr("samesight.datasets.parts._MOST_IMAGES", 50)
        port = grid_detector(Path("port.onnx"), shift=2)
        photos = f"file://{Path.cwd()}/photos/1*"
        verdict = samesight.check(
            "model.onnx", photos, on="onnxruntime", against=port, ray=cluster[0].address
        )
        assert [cause.id for cause in verdict.causes] == ["box_shift"]
        assert any(note.startswith("Causes were sought in") for note in verdict.notes)
        assert (
            verdict.findings == samesight.check("model.onnx", photos, on="onnxruntime", against=port).findings
        )

    @pytest.mark.manual
    def test_a_worker_s_error_is_one_line(self, cluster, capsys):
        Path("model.onnx").write_text("torn")
        assert main([*RUN, "ray.json", "--ray", cluster[0].address]) == 2
        [message] = capsys.readouterr().err.splitlines()
        assert message.startswith("samesight: on the worker")
        assert "model.onnx" in message

    @pytest.mark.manual
    def test_an_interrupted_run_goes_on_on_the_cluster(self, cluster, monkeypatch):
        # A shell's background job ignores the signal itself.
        added = at_image(monkeypatch, 300, lambda: signal.default_int_handler(signal.SIGINT, None))
        assert main([*RUN, "ray.json"]) == 130
        assert main([*RUN, "ray.json", "--ray", cluster[0].address]) == 0
        assert len(added) == 601
        assert_equal_to_the_local_run()

    @pytest.mark.manual
    def test_the_loss_of_a_whole_node_loses_no_result(self, cluster, monkeypatch):
        at_image(monkeypatch, 1, lambda: cluster[0].remove_node(cluster[1][0], allow_graceful=False))
        assert main([*RUN, "ray.json", "--ray", cluster[0].address]) == 0
        assert_equal_to_the_local_run()


@pytest.mark.manual
def test_a_local_cluster_is_started_and_stopped(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    home = Path.home()
    assert main([*RUN, "ray.json", "--ray", "local"]) == 0
    assert (Path.home(), actors()) == (home, [])
    assert_equal_to_the_local_run()


def test_a_bad_address_is_refused_at_once(capsys):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        for given, words in (
            (address, "refused"),
            (f"ray://{address}", "on a node"),
            ("127.0.0.1", "no port"),
        ):
            assert main([*RUN, "ray.json", "--ray", given]) == 2
            assert words in capsys.readouterr().err
