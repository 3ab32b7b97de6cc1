import os
import signal
import socket
import sys
from pathlib import Path

import psutil
import pytest

import samesight
from samesight.cli import main
from samesight.datasets.journal import Journal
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


def actors():
    found = [each for each in psutil.Process().children(recursive=True) if each.status() != "zombie"]
    return [each for each in found if "MapWorker" in " ".join(each.cmdline())]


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

        def kill():
            killed.extend(actors())
            for process in killed:
                os.kill(process.pid, signal.SIGKILL)

        Path("photos/7.png").write_text("torn")
        added = at_image(monkeypatch, 1, kill)
        assert main([*RUN, "ray.json", "--ray", cluster[0].address]) == 2
        assert len({process.pid for process in killed}) == 2
        assert len(added) == len(set(added)) == 599
        assert_equal_to_the_local_run(status=2)

    @pytest.mark.manual
    def test_check_names_the_cause(self, cluster):
        port = grid_detector(Path("port.onnx"), shift=2)
        photos = f"file://{Path.cwd()}/photos/1*"
        verdict = samesight.check(
            "model.onnx", photos, on="onnxruntime", against=port, ray=cluster[0].address
        )
        assert [cause.id for cause in verdict.causes] == ["box_shift"]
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
        added = at_image(monkeypatch, 300, lambda: signal.raise_signal(signal.SIGINT))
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
