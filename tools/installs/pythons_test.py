"""Each Python that the package allows, with no compiler."""

import pytest

from installs.environments import CHECKOUT, QUICK_TESTS, TEST_PACKAGES, new_python, run, run_tests, uv

pytestmark = pytest.mark.manual


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13", "3.14"])
def test_it_installs_without_a_compiler_or_torch_and_works(version, tmp_path):
    python, no_compiler = new_python(version, tmp_path / "env"), {"CXX": "no-such-compiler"}
    uv("build", "--wheel", "--python", python, "--out-dir", tmp_path, variables=no_compiler)
    [wheel] = tmp_path.glob("*-py3-none-any.whl")
    uv("pip", "install", "--python", python, "--only-binary=:all:", f"{wheel}[onnxruntime,video]")
    assert "torch" not in uv("pip", "freeze", "--python", python)

    gate = CHECKOUT / "examples/gate"
    command = (python.with_name("samesight"), "check", gate / "patches.onnx", gate / "images")
    assert run(*command, folder=tmp_path, variables={"PATH": ""}).startswith("SAME")

    uv("pip", "install", "--python", python, *TEST_PACKAGES)
    run_tests(python, tests=QUICK_TESTS, **no_compiler)
