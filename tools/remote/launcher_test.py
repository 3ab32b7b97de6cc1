"""Runs the workers' interpreter on a worker's folder that holds three small packages."""

import importlib.util
import subprocess
from pathlib import Path

import pytest

from bootstrap.cache import MARKER
from bootstrap.worker import worker_folder_name
from bootstrap.worker_layout import lay_out

FOLDER = "worker-of-this-lock"


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    for name, requires in {"app": "Requires-Dist: Tool-Kit\n", "tool_kit": "", "other": ""}.items():
        info = site / f"{name}-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1\n{requires}")
        (info / "RECORD").write_text(f"{name}.py,,\n{info.name}/METADATA,,\n")
        (site / f"{name}.py").touch()
    cache = tmp_path_factory.mktemp("a cache")
    lay_out(site, cache / FOLDER)
    (cache / FOLDER / MARKER).touch()
    return cache


@pytest.fixture
def run(cache, tmp_path):
    def run(code, folder=FOLDER):
        launcher = tmp_path / "python"
        launcher.write_text(
            Path(__file__).with_name("python.sh.tpl").read_text().replace("%{folder}", folder)
        )
        (tmp_path / "own [code]").mkdir(exist_ok=True)
        (tmp_path / "own [code]/own.py").touch()
        path = f"{tmp_path}/own [code]:{tmp_path}/pypi/worker-packages/app"
        variables = {"SAMESIGHT_WORKER_CACHE": str(cache), "PYTHONPATH": path}
        return subprocess.run(
            ["/bin/sh", launcher, "-c", code], env=variables, capture_output=True, text=True
        )

    return run


def test_a_target_has_its_own_code_its_packages_and_what_they_need(run):
    result = run("import own, app, tool_kit, importlib.metadata as m; print(m.version('tool-kit'))")
    assert result.stdout == "1\n", result.stderr


@pytest.mark.parametrize("module", ["other", "pip"])
def test_it_has_no_other_package_of_the_worker(run, module):
    assert f"No module named '{module}'" in run(f"import {module}").stderr


def test_the_packages_come_compiled(cache):
    source = (cache / FOLDER / "site-packages/app/app.py").resolve()
    assert Path(importlib.util.cache_from_source(source)).exists()


def test_a_worker_with_another_lock_refuses(run):
    result = run("print('ran')", folder="worker-of-another-lock")
    assert (result.returncode, result.stdout) == (1, "")
    assert "grid prepare" in result.stderr


def test_the_folder_is_named_after_the_pins_alone(tmp_path, monkeypatch):
    def name(place, text):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache" / place))
        (tmp_path / place).write_text(text)
        return worker_folder_name(tmp_path / place)

    assert name("a", "app==1\n") == name("b", "app==1\n  # via other\n") != name("c", "app==2\n")
