import ctypes
from pathlib import Path

import pytest

from samesight import SamesightError
from samesight.base import native


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "my backend/kernels"
    folder.mkdir(parents=True)
    (folder / "answer.cc").write_text(
        '#include "my backend/kernels/answer.h"\nextern "C" int answer() { return ANSWER; }'
    )
    (folder / "answer.h").write_text("#define ANSWER 1")
    (folder / "answer_test.cc").write_text("not built")
    return folder


def test_a_checkout_builds_once_for_each_state_of_its_sources(folder, monkeypatch):
    assert native.load_library(folder).answer() == 1
    (folder / "answer.h").write_text("#define ANSWER 2")
    assert native.load_library(folder).answer() == 2
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert native.load_library(folder).answer() == 2
    (folder / "answer.h").write_text("#define ANSWER 3")
    with pytest.raises(SamesightError, match="name a compiler in CXX"):
        native.load_library(folder)


def test_a_change_to_a_shared_header_builds_again(folder, tmp_path, monkeypatch):
    shared = tmp_path / "packages/samesight/base/cpp"
    shared.mkdir(parents=True)
    monkeypatch.setattr(native, "_SHARED_HEADERS", shared)
    (folder / "answer.h").write_text('#include "samesight/base/cpp/shared.h"')
    for answer in (4, 5):
        (shared / "shared.h").write_text(f"#define ANSWER {answer}")
        assert native.load_library(folder).answer() == answer


def test_an_installed_library_needs_no_compiler(folder, monkeypatch):
    native.build_library(folder, folder / native.LIBRARY)
    monkeypatch.setenv("CXX", "no-such-compiler")
    library = native.load_library(folder)
    assert isinstance(library, ctypes.CDLL)
    assert library.answer() == 1


def test_bazel_builds_with_the_same_flags():
    listed = ", ".join(f'"{flag}"' for flag in native.TOOLCHAINS["linux"].flags)
    assert f"COPTS = [{listed}]" in (Path(__file__).parents[2] / "bazel/kernels.bzl").read_text()
