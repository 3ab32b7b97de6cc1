"""Checks the targets that device_test declares. tools/testkit tests how they run."""

load("@bazel_skylib//lib:unittest.bzl", "loadingtest")
load(":defs.bzl", "device_test")

def defs_test(name):
    """Declares sample targets, which are never built, and a test for each thing that they must have.

    Args:
      name: The prefix of the tests.
    """
    device_test(name = "py", srcs = ["a_test.py", "helper.py"], devices = ["cpu", "gpu"], manual = True)
    device_test(name = "cc", srcs = ["a_test.cc"], devices = ["npu"], manual = True, exec_properties = {"test.memory": "8G"})
    rules = {each: native.existing_rule(each) for each in ["py", "py_gpu", "cc", "cc_npu"]}

    env = loadingtest.make(name)
    loadingtest.equals(
        env,
        "one_target_for_each_device",
        {each: rule["kind"] for each, rule in rules.items() if rule},
        {"py": "py_test", "py_gpu": "py_test", "cc_npu": "cc_test"},
    )
    loadingtest.equals(
        env,
        "tags",
        [[tag for tag in sorted(rules[each]["tags"]) if not tag.startswith("_")] for each in ["py", "cc_npu"]],
        [["cpu", "manual"], ["exclusive-if-local", "manual", "npu"]],
    )
    loadingtest.equals(
        env,
        "worker_pools",
        [dict(rules[each]["exec_properties"]) for each in ["py", "py_gpu", "cc_npu"]],
        [{}, {"test.Pool": "gpu"}, {"test.Pool": "npu", "test.memory": "8G"}],
    )
    loadingtest.equals(
        env,
        "pytest_arguments",
        list(rules["py_gpu"]["args"]),
        ["'$(rootpath a_test.py)'", "--device=gpu", "--manual"],
    )
