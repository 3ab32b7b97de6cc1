import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from bootstrap.cache import cached_folder


@pytest.fixture(autouse=True)
def cache_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_builds_once_for_each_recipe():
    built = []
    folders = [cached_folder("tool", recipe, built.append) for recipe in ("one", "one", "two")]
    assert folders[0] == folders[1] != folders[2]
    assert built == folders[1:]


def test_an_interrupted_build_starts_again_from_nothing():
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached_folder("tool", "recipe", interrupted)
    folder = cached_folder("tool", "recipe", lambda folder: (folder / "whole").touch())
    assert (folder / "whole").exists()
    assert not (folder / "half").exists()


def test_rebuilds_when_its_interpreter_was_removed(tmp_path):
    def python_linked_to(interpreter):
        interpreter.touch()
        folder = cached_folder("env", "", lambda env: (env / "py").symlink_to(interpreter), must_hold="py")
        return (folder / "py").readlink()

    assert python_linked_to(tmp_path / "old") == tmp_path / "old"
    (tmp_path / "old").unlink()
    assert python_linked_to(tmp_path / "new") == tmp_path / "new"


def test_callers_at_the_same_time_share_one_build():
    built = []

    def slow(folder):
        time.sleep(0.2)
        built.append(folder)

    with ThreadPoolExecutor(3) as pool:
        folders = list(pool.map(lambda _: cached_folder("tool", "recipe", slow), range(3)))
    assert folders == built * 3
