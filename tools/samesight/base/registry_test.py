import pytest

from samesight.base import registry
from samesight.base.errors import SamesightError
from samesight.testing.toy_runners import FunctionRunner


@pytest.fixture(autouse=True)
def plugin(tmp_path, monkeypatch):
    folder = tmp_path / "plugin-1.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (folder / "entry_points.txt").write_text(
        "[samesight.runners]\n"
        "function = samesight.testing.toy_runners:FunctionRunner\n"
        "torch = samesight.testing.toy_runners:FunctionRunner\n"
        "broken = not_installed:Runner\n"
    )
    monkeypatch.syspath_prepend(tmp_path)


def test_another_distribution_adds_a_runner_but_replaces_none():
    assert registry.load("runners", "function") is FunctionRunner
    assert registry.load("runners", "torch").__name__ == "Eager"


def test_a_broken_entry_is_an_error_only_when_it_is_asked_for():
    assert "broken" in registry.entries("runners")
    with pytest.raises(SamesightError, match=r"cannot load 'broken'.*not_installed.*Reinstall"):
        registry.load("runners", "broken")
