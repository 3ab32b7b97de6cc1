"""Tests of recordings, the pytest plugin, baselines and programs."""

load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools/bazel:defs.bzl", "device_test")

_BOARDS = "sides/programs/boards_test.py"
_ONNX = [":testing", "@pypi//onnx", "@pypi//onnxruntime"]

def gate_tests(name = "gate_test"):
    """Declares the targets.

    Args:
      name: That of the gate's own tests.
    """
    device_test(
        name = name,
        srcs = native.glob(["gate/*_test.py"]) + ["commands/baseline_test.py", "commands/slowdown_test.py"],
        deps = _ONNX + ["@pypi//onnx_ir", "@pypi//openvino"],
    )

    cc_binary(
        name = "grid_app",
        testonly = True,
        srcs = ["testing/grid_app.cc"],
    )

    device_test(
        name = "programs_test",
        srcs = native.glob(["sides/programs/*_test.py"], exclude = [_BOARDS, "**/hooks_test.py"]),
        data = [":grid_app"],
        env = {"GRID_APP": "$(rootpath :grid_app)"},
        deps = _ONNX,
    )

    device_test(
        name = "boards_test",
        srcs = [_BOARDS],
        needs = ["sshd"],
        # As root, sshd changes its user, which a sandbox with one user cannot allow.
        tags = ["no-sandbox"],
        deps = _ONNX,
    )
