import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import samesight
from samesight.base.cache import cache_root
from samesight.cli import main
from samesight.datasets.journal import Entry, Journal
from samesight.sides import pipeline
from testkit.toy_images import blotches, write_many
from testkit.toy_onnx import grid_detector

COUNT = 60
KILLING = """
import os, signal, sys
from samesight.sides import pipeline
from samesight.cli import main

def open_image(path, bit_depth, real=pipeline.open_image):
    if path.stem == "40":
        os.kill(os.getpid(), signal.SIGKILL)
    return real(path)

if sys.argv.pop(1) == "kill":
    pipeline.open_image = open_image
sys.exit(main())
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SAMESIGHT_CACHE", str(tmp_path / "cache"))
    write_many(tmp_path / "photos", COUNT)
    grid_detector(Path("model.onnx"))


@pytest.fixture
def opened(monkeypatch):
    """The stems of the images that are read from now on. `opened.stop_at` interrupts the run."""

    class Opened(list):
        stop_at = None

    def open_image(path, bit_depth, real=pipeline.open_image):
        if len(stems) == stems.stop_at:
            raise KeyboardInterrupt
        stems.append(int(path.stem))
        return real(path)

    stems = Opened()
    monkeypatch.setattr(pipeline, "open_image", open_image)
    return stems


RUN = ["run", "model.onnx", "photos", "--on", "onnxruntime", "--quiet", "--out"]
CHECK = ["check", "model.onnx", "photos", "--on", "onnxruntime", "--quiet", "--against", "port.onnx"]


def in_child(how, arguments, **options):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, "-c", KILLING, how, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, **options)


def interrupt(opened, arguments, after):
    opened.stop_at = after
    assert main(arguments) == 130
    opened.stop_at = None
    opened.clear()


def assert_ends_as_an_unbroken_run():
    assert not list(cache_root().glob("unfinished/*"))
    assert main([*RUN, "unbroken.json"]) == 0
    assert Path("out.json").read_bytes() == Path("unbroken.json").read_bytes()
    stored = samesight.load_results("out.json")
    assert len(stored.images) == len(stored.timing.image_s) == COUNT


def test_a_killed_run_goes_on_with_nothing_lost_or_doubled(opened):
    assert in_child("kill", [*RUN, "out.json"]).returncode == 2
    assert not Path("out.json").exists()
    assert main([*RUN, "out.json"]) == 0
    # In the order of their names, 35 come before it. One may have been under way, and a few are run again.
    assert COUNT - 35 <= len(set(opened)) <= COUNT - 35 + 7
    assert_ends_as_an_unbroken_run()


def test_a_full_disk_is_one_error_and_loses_nothing(opened):
    resource = pytest.importorskip("resource")

    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    Path("out.json").write_text("[]")
    failed = in_child("live", [*RUN, "out.json"], preexec_fn=fill)
    [message] = failed.stderr.splitlines()
    assert failed.returncode == 2
    assert str(cache_root()) in message
    assert "Free some space" in message
    assert Path("out.json").read_text() == "[]"
    assert main([*RUN, "out.json"]) == 0
    assert len(set(opened)) < COUNT - 10
    assert_ends_as_an_unbroken_run()


def test_an_output_with_no_room_costs_no_second_run(opened, capsys):
    assert main([*RUN, "/dev/full"]) == 2
    assert "No space" in capsys.readouterr().err
    opened.clear()
    assert main([*RUN, "out.json"]) == 0
    assert len(set(opened)) <= 5
    assert_ends_as_an_unbroken_run()


def test_check_goes_on_in_the_middle_of_a_turn_and_after_a_report_that_failed(opened, monkeypatch):
    grid_detector(Path("port.onnx"), shift=2)
    check = [*CHECK, "--no-causes", "--json"]
    real, added = Journal.add, []

    def add(*arguments):
        added.append(arguments[1:3])
        if len(added) == COUNT + 30:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(Journal, "add", add)
    interrupt(opened, [*check, "report.json"], after=None)
    assert main([*check, "/dev/full"]) == 2
    assert len(added) - 1 == len(set(added)) == 2 * COUNT
    opened.clear()
    assert main([*check, "report.json"]) == 1
    assert len(set(opened)) <= 6
    assert main([*check, "unbroken.json"]) == 1
    resumed, unbroken = (json.loads(Path(name).read_text()) for name in ("report.json", "unbroken.json"))
    assert [resumed[key] for key in ("images", "reasons")] == [unbroken[key] for key in ("images", "reasons")]
    assert not list(cache_root().glob("unfinished/*"))


def change_the_model_unseen():
    before = Path("model.onnx").stat()
    grid_detector(Path("model.onnx"), shift=2)
    os.utime("model.onnx", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert Path("model.onnx").stat().st_size == before.st_size


def damage_the_journal():
    [journal] = cache_root().glob("unfinished/*.journal")
    journal.write_bytes(b"not a journal" * 1000)


def replace_an_image():
    blotches(24, 16, seed=999).save("photos/1.png")


@pytest.mark.parametrize("change", [change_the_model_unseen, damage_the_journal, replace_an_image])
def test_what_changed_meanwhile_is_run_again(opened, change):
    interrupt(opened, [*RUN, "out.json"], after=30)
    change()
    assert main([*RUN, "out.json"]) == 0
    assert_ends_as_an_unbroken_run()


def test_other_settings_do_not_take_an_interrupted_run_s_results(opened):
    interrupt(opened, [*RUN, "out.json", "--std", "1.00001"], after=30)
    assert main([*RUN, "out.json"]) == 0
    assert len(set(opened)) == COUNT


def test_an_image_that_failed_is_tried_again(opened):
    good = Path("photos/1.png").read_bytes()
    Path("photos/1.png").write_text("torn")
    interrupt(opened, [*RUN, "out.json"], after=30)
    Path("photos/1.png").write_bytes(good)
    assert main([*RUN, "out.json"]) == 0
    assert_ends_as_an_unbroken_run()


def added(journal, keys, content=b"", side="side"):
    with journal.at_once():
        entries = {key: Entry(content + b"%d" % key, "", 1) for key in keys}
        return [journal.add(side, key, "stamp", "target", entry, 1.0) for key, entry in entries.items()]


def recorded(journal, side="side"):
    earlier = journal.earlier(side, dict.fromkeys(range(100), "stamp"))
    return dict(zip(earlier, journal.packed([each.row for each in earlier.values()]), strict=True))


@contextmanager
def interrupted():
    with pytest.raises(KeyboardInterrupt), Journal("facts") as journal:
        yield journal
        raise KeyboardInterrupt


def test_two_runs_of_one_command_do_not_disturb_each_other():
    with Journal("same") as first, Journal("same") as second:
        rows = [added(journal, [1], content) for journal, content in ((first, b"x"), (second, b"yz"))]
        assert (first.packed(rows[0]), second.packed(rows[1])) == ([b"x1"], [b"yz1"])


def test_a_cache_that_cannot_be_written_does_not_stop_a_run(monkeypatch):
    monkeypatch.setenv("SAMESIGHT_CACHE", "model.onnx/cache")
    assert len(samesight.run("model.onnx", "photos", on="onnxruntime").by_image) == COUNT


@pytest.mark.parametrize("damage", [None, b"\0" * 30, b"\xff" * 30], ids=["cut", "zeros", "ones"])
@pytest.mark.parametrize(("place", "whole"), [(0, 0), (0.0001, 0), (0.002, 0), (0.35, 6), (0.999, 18)])
def test_a_journal_keeps_what_came_before_any_damage(place, whole, damage):
    content = b"result" * 1500
    with interrupted() as journal:
        for first in range(0, 20, 2):
            added(journal, [first, first + 1], content)
    [path] = cache_root().glob("unfinished/*")
    with path.open("r+b") as file:
        file.seek(int(place * path.stat().st_size))
        file.write(damage) if damage else file.truncate()
    wanted = {key: content + b"%d" % key for key in range(whole)}
    with interrupted() as journal:
        assert recorded(journal) == wanted
        added(journal, [99])
    with Journal("facts") as journal:
        assert recorded(journal) == wanted | {99: b"99"}


def test_the_latest_entry_counts_and_a_side_that_was_forgotten_stays_so():
    with interrupted() as journal:
        added(journal, [1, 2], side="other")
        added(journal, [1, 2], b"old")
        journal.forget("other")
        added(journal, [2], b"new")
        added(journal, [3], side="other")
    with Journal("facts") as journal:
        assert (recorded(journal), recorded(journal, "other")) == ({1: b"old1", 2: b"new2"}, {3: b"3"})
