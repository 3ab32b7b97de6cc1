import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from samesight.base import cache, cache_limit
from samesight.base.errors import SamesightError

BUILDING = """
import sys
from samesight.base import cache

paths = [cache.folder_for(name) / "build" for name in sys.argv[1:]]
for path in paths:
    cache.ensure(path, lambda draft: draft.write_bytes(bytes(10_000)))
print(flush=True)
sys.stdin.read()
assert all(path.read_bytes() == bytes(10_000) for path in paths)
"""


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMESIGHT_CACHE", str(tmp_path / "Zoë's [cache]"))
    monkeypatch.setenv("SAMESIGHT_CACHE_LIMIT", "35KB")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    return cache.cache_root()


def started(*names):
    return subprocess.Popen(
        [sys.executable, "-c", BUILDING, *names], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )


@contextmanager
def using(*names):
    with started(*names) as process:
        assert process.stdout.readline()
        yield process


def use(*names):
    with using(*names) as process:
        pass
    assert process.returncode == 0


def kept(names):
    """This process then has a claim on them all."""
    return "".join(name for name in names if (cache.folder_for(name) / "build").exists())


def test_what_was_used_longest_ago_goes_first(root):
    use("a", "b", "c")
    use("a")
    use("d")
    assert kept("abcd") == "acd"
    assert not list(root.glob("dropped-*"))


def test_a_living_process_keeps_its_entries_and_a_killed_one_does_not(root):
    with using("a", "b", "c", "d") as process:
        use("e")
        assert len(list(root.glob("*/build"))) == 5
        process.kill()
    use("f")
    assert kept("abcdef") == "def"
    assert len(list(root.glob("claims-*.lock"))) == 1


def test_processes_that_all_make_room_take_nothing_from_each_other(monkeypatch):
    monkeypatch.setenv("SAMESIGHT_CACHE_LIMIT", "0")
    use(*"abcdefgh")
    processes = [started(*names) for names in ("xabcd", "yhgfe", "zdeah")]
    for process in processes:
        process.communicate()
    assert [process.returncode for process in processes] == [0, 0, 0]


def test_only_our_own_files_are_dropped(root, monkeypatch):
    monkeypatch.setenv("SAMESIGHT_CACHE_LIMIT", "0")
    theirs = ["notes.txt", "photos/lock", "results/run.json", f"{'a' * 32}/data", "unfinished/book.sqlite"]
    ours = [
        f"unfinished/{'d' * 32}.journal",
        f"unfinished/{'b' * 32}.sqlite",
        f"unfinished/{'b' * 32}.sqlite-wal",
        f"checkpoints/{'c' * 32}/lock",
    ]
    for name in (*theirs, *ours):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("content")
    use("a")
    assert [name for name in (*theirs, *ours) if (root / name).exists()] == theirs


@pytest.mark.parametrize(
    ("text", "size"),
    [("", 10 * 2**30), ("0", 0), ("500MB", 500 * 2**20), (" 1.5 GiB\r", 3 * 2**29), ("2t", 2**41)],
)
def test_a_limit_is_read_as_people_write_it(monkeypatch, text, size):
    monkeypatch.setenv("SAMESIGHT_CACHE_LIMIT", text)
    assert cache_limit.limit() == size


@pytest.mark.parametrize("text", ["20", "-1GB", "lots", "1,5GB"])
def test_a_limit_without_a_clear_size_is_refused_before_the_build(monkeypatch, text):
    monkeypatch.setenv("SAMESIGHT_CACHE_LIMIT", text)
    with pytest.raises(SamesightError, match=r"SAMESIGHT_CACHE_LIMIT.*20GB"):
        cache.ensure(cache.folder_for("a") / "build", lambda _: pytest.fail("it was built"))


def test_entries_are_dropped_where_a_lock_takes_its_file_away(root, monkeypatch):
    @contextmanager
    def as_on_windows(path):
        path.touch()
        yield
        path.unlink()

    monkeypatch.setattr(cache, "FileLock", as_on_windows)
    monkeypatch.setattr(cache_limit, "claim", lambda *_: None)
    for name in "abcde":
        cache.ensure(cache.folder_for(name) / "build", lambda draft: draft.write_bytes(bytes(10_000)))
    assert len(list(root.glob("*/build"))) == 3
