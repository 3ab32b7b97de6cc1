"""pyproject.toml's lower bounds are true, and the package fits beside what devices' makers pin."""

import re

import pytest
import tomllib
from packaging.requirements import Requirement
from packaging.version import Version

from installs.environments import CHECKOUT, QUICK_TESTS, TEST_PACKAGES, new_python, run_tests, uv, with_extras

PROJECT = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
HARNESS = "tools/samesight/"
# Extras that are installed together at their lowest, and the tests that use them.
GROUPS = {
    "runtimes": (
        ["edgetpu", "onnxruntime", "openvino", "trt", "video"],
        [
            *QUICK_TESTS,
            f"{HARNESS}models/onnx_file_test.py",
            f"{HARNESS}onnx_tools",
            f"{HARNESS}tasks/detections/judging/assignment_test.py",
            "edgetpu/harness/harness_test.py",
            "trt/caffe/importer_test.py",
            # TensorRT's stand-in needs the real library's names.
            *("trt/predictor_test.py", "-k", "not stand-in"),
        ],
    ),
    "frameworks": (
        ["compiled", "demo", "detectors", "huggingface", "mnn", "ncnn", "onnxruntime", "torch"],
        [
            f"{HARNESS}models/hugging_face_test.py",
            "tools/installs/framework_checks.py",
            "detectors/weights/weights_test.py",
            # It compiles with AOTInductor.
            "detectors/default_predictor_test.py::test_the_lines_that_detectron2s_users_write",
        ],
    ),
    "tflite-runtime": (["edgetpu", "tflite-runtime"], ["edgetpu/engines_test.py"]),
}
# Their bound is the release in the lock or in testkit/peers.py, at which their own tests run.
PINNED = {"executorch", "litert-torch", "ray", "tensorrt-rtx"}
# //npu_ops:older_torch runs at its bound.
TESTED_APART = {"rotated"}
NEED_A_GPU = {"onnxruntime-gpu", "tensorrt", "tensorrt-cu12"}
MAKERS_PINS = {
    "JetPack 6.2": ("3.10", "aarch64-manylinux_2_35", ["numpy==1.26.4", "torch==2.8.0"], ["trt", "video"]),
    "mx_driving, oldest": ("3.10", "aarch64-manylinux_2_28", ["numpy<2", "torch==2.6.0"], ["onnxruntime"]),
    "mx_driving, newest": ("3.11", "x86_64-manylinux_2_28", ["numpy<2", "torch==2.8.0"], ["onnxruntime"]),
    "Coral": (
        "3.11",
        "aarch64-manylinux_2_34",
        ["tflite-runtime==2.14.0"],
        ["onnxruntime", "tflite-runtime"],
    ),
}


def bounds_of(lines):
    """By package, the highest of its lower bounds, or None."""
    bounds = {}
    for requirement in map(Requirement, lines):
        own = [Version(each.version) for each in requirement.specifier if each.operator == ">="]
        bounds.setdefault(requirement.name, []).extend(own)
    return {name: max(own, default=None) for name, own in bounds.items() if name != PROJECT["name"]}


def versions_in(text):
    return {
        name: Version(version) for name, version in re.findall(r"^([\w-]+)==([\w.]+)", text, re.MULTILINE)
    }


def test_each_dependency_has_a_lower_bound_that_some_test_runs_at():
    for extra, lines in EXTRAS.items():
        assert None not in bounds_of(PROJECT["dependencies"] + lines).values(), extra
    grouped = {extra for extras, _ in GROUPS.values() for extra in extras}
    assert grouped | PINNED | TESTED_APART | NEED_A_GPU == EXTRAS.keys() - {"all"}
    locked = versions_in((CHECKOUT / "third_party/requirements.lock").read_text())
    locked |= versions_in((CHECKOUT / "tools/testkit/peers.py").read_text().replace('    "', ""))
    for extra in PINNED:
        name, bound = next(each for each in bounds_of(EXTRAS[extra]).items() if each[0].startswith(extra))
        assert locked[name].release[:2] == bound.release[:2], name


@pytest.mark.manual
@pytest.mark.parametrize("group", GROUPS)
def test_tests_pass_at_the_lower_bounds(group, tmp_path):
    extras, tests = GROUPS[group]
    python = new_python("3.10", tmp_path / "env")
    uv("pip", "install", "--python", python, "--resolution=lowest-direct", "-r", *with_extras(extras))
    uv("pip", "install", "--python", python, *TEST_PACKAGES)
    installed = versions_in(uv("pip", "freeze", "--python", python))
    bounds = bounds_of([*PROJECT["dependencies"], *(line for extra in extras for line in EXTRAS[extra])])
    assert {name: installed[name] for name in bounds} == bounds
    # An old SciPy's compiled code reports a wrong result in this way.
    run_tests(python, tests=[*tests, "-Werror::pytest.PytestUnraisableExceptionWarning"])


@pytest.mark.manual
@pytest.mark.parametrize("maker", MAKERS_PINS)
def test_it_resolves_beside_a_maker_s_pins(maker, tmp_path):
    """JetPack's own torch and TensorRT are not on the index, so PyPI's torch of that release stands in."""
    python, platform, pins, extras = MAKERS_PINS[maker]
    (tmp_path / "pins.txt").write_text("\n".join(pins))
    machine = f"--python-version={python}", f"--python-platform={platform}"
    uv(
        "pip",
        "compile",
        *machine,
        f"--output-file={tmp_path}/out.txt",
        tmp_path / "pins.txt",
        *with_extras(extras),
    )
    resolved = versions_in((tmp_path / "out.txt").read_text())
    assert all(resolved[pin.name] in pin.specifier for pin in map(Requirement, pins))
