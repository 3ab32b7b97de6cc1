from importlib import metadata

from bootstrap.pypi_repository import dependency_closure, top_level_paths


def install(site, name, requires=(), files=()):
    info = site / f"{name}-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {name}\n" + "".join(f"Requires-Dist: {r}\n" for r in requires))
    (info / "RECORD").write_text("".join(f"{file},,\n" for file in files))
    for file in files:
        (site / file).parent.mkdir(parents=True, exist_ok=True)
        (site / file).touch()
    return metadata.PathDistribution(info)


def test_closure_follows_extras_markers_and_cycles(tmp_path):
    requirements = {
        "app": ["Tool_Kit[blas]", "legacy; python_version < '3'"],
        "tool-kit": ["app", "blas; extra == 'blas'", "fft; extra == 'fft'"],
        "blas": [],
        "fft": [],
        "legacy": [],
    }
    installed = {name: install(tmp_path, name, requires) for name, requires in requirements.items()}
    assert dependency_closure("app", installed) == {"app", "tool-kit", "blas"}


def test_code_is_listed_by_folder_and_metadata_by_file(tmp_path):
    site = tmp_path / "site"
    site.mkdir()
    files = ["app/a.py", "app/deep/b.py", "single.py", "app-1.dist-info/RECORD", "../bin/app"]
    paths = top_level_paths(install(site, "app", files=files))
    assert paths == {"app", "single.py", "app-1.dist-info/RECORD"}
