"""The tests of inputs, stored results, reports and the command line. None needs a framework."""

load("//tools/bazel:defs.bzl", "benchmark", "device_test")

_PUBLIC = "inputs/public_files_test.py"
_BROWSER = "reports/page_test.py"
_LARGE_REPORT = ["benchmarks/large_report.py", "benchmarks/__init__.py"]

def format_tests(name = "formats"):
    """Makes the targets.

    Args:
      name: The start of each target's name.
    """
    deps = [":samesight", ":testing", "@pypi//numpy", "@pypi//pillow"]
    device_test(
        name = name + "_test",
        srcs = native.glob(
            ["base/*_test.py", "core/*_test.py", "inputs/*_test.py", "tasks/*_test.py", "tasks/detections/*_test.py"],
            exclude = [_PUBLIC, "base/telemetry_test.py", "base/urls_test.py"],
        ),
        data = native.glob(["testing/version_1/*"]) + ["//tools/bazel:kernels.bzl"],
        deps = deps + ["@pypi//av", "@pypi//pycocotools"],
    )
    device_test(
        name = name + "_public_test",
        srcs = [_PUBLIC],
        needs = ["public_data"],
        deps = deps,
    )
    device_test(
        name = name + "_command_test",
        srcs = ["commands/compare_test.py"] + native.glob(
            ["cli/*_test.py", "reports/*_test.py"],
            exclude = [_BROWSER],
        ),
        deps = deps + ["@pypi//markdown_it_py"],
    )
    device_test(
        name = name + "_page_test",
        srcs = [_BROWSER] + _LARGE_REPORT,
        needs = ["chromium"],
        deps = deps + ["@pypi//playwright"],
    )
    benchmark(
        name = "large_report",
        srcs = _LARGE_REPORT,
        tags = ["manual"],
        deps = [":samesight", "@pypi//playwright"],
    )
