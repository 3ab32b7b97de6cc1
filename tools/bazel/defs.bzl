"""Macros for tests and benchmarks. docs/building.md shows them in use."""

load("@rules_cc//cc:defs.bzl", "cc_test")
load("@rules_python//python:defs.bzl", "py_binary", "py_test")
load(":devices.bzl", "ACCELERATORS", "device_attributes")

_NEEDS = {
    "chromium": Label("@chromium//:anchor"),
    "detr": Label("@detr//:anchor"),
    "public_data": Label("@public_data//:anchor"),
    "resnet": Label("@resnet//:anchor"),
    "sshd": Label("@sshd//:anchor"),
}

_PYTEST_MAIN = Label("//tools/testkit:pytest_main.py")

def device_test(name, srcs, deps = [], devices = ["cpu"], needs = [], manual = False, long = False, **kwargs):
    """Makes a py_test (pytest) or a cc_test (gtest) for each device, tagged with that device.

    Args:
      name: The target for the CPU. The others are `NAME_gpu`, `NAME_edgetpu` and `NAME_npu`.
      srcs: Python or C++ files. Of Python files, pytest runs those named `*_test.py`.
      deps: Libraries. pytest, Hypothesis and absl-py, or gtest and its `main`, are added.
      devices: Any of "cpu", "gpu", "edgetpu" and "npu". Bazel skips the target of an absent device.
      needs: Any of "detr", "resnet", "public_data", "chromium" and "sshd". Bazel skips a target that lacks one.
      manual: Whether this is a long check: left out of `//...`, and running only tests marked `manual`.
      long: Whether these files also have long checks for the CPU. They get `NAME_long_test`, for `NAME_test`.
      **kwargs: For the test rule. For C++, `main` names a library with another `main` function.
    """
    _check_names("devices", devices, ["cpu"] + ACCELERATORS)
    if not srcs:
        fail("{} has no srcs.".format(name))
    make_test = _pytest if srcs[0].endswith(".py") else _gtest
    targets = [(name if device == "cpu" else name + "_" + device, device, manual, kwargs) for device in devices]
    if long:
        targets.append((name.removesuffix("_test") + "_long_test", "cpu", True, kwargs | {"timeout": "eternal"}))
    for target, device, is_manual, given in targets:
        attrs = device_attributes(device, _with_needs(needs, given))
        _extend(attrs, tags = ["manual"] if is_manual else [])
        make_test(target, srcs, deps, device, attrs)

def benchmark(name, srcs, deps = [], needs = [], **kwargs):
    """Makes a package's `:benchmark` binary.

    Args:
      name: "benchmark", by convention.
      srcs: Python files. The first is the program, unless `main` names another.
      deps: Libraries. `testkit.inputs`, which locates what `needs` names, is added.
      needs: As for `device_test`.
      **kwargs: For py_binary.
    """
    attrs = _with_needs(needs, kwargs)
    attrs.setdefault("main", srcs[0])
    py_binary(name = name, srcs = srcs, deps = deps + [Label("//tools/testkit:inputs")], **attrs)

def _pytest(name, srcs, deps, device, attrs):
    files = ["'$(rootpath {})'".format(src) for src in srcs if src.endswith("_test.py")]
    if not files:
        fail("None of the srcs of {} is named *_test.py.".format(name))
    _extend(attrs, args = files + ["--device=" + device] + (["--manual"] if "manual" in attrs["tags"] else []))
    py_test(
        name = name,
        srcs = srcs + [_PYTEST_MAIN],
        main = _PYTEST_MAIN,
        deps = deps + [Label("//tools/testkit:pytest_runtime")],
        **attrs
    )

def _gtest(name, srcs, deps, device, attrs):
    probe = Label(":has_device.sh")
    _extend(attrs, data = [probe])
    attrs["env"] |= {
        "SAMESIGHT_TEST_DEVICE": device,
        "SAMESIGHT_TEST_DEVICE_PROBE": "$(rootpath {})".format(probe),
    }
    main = attrs.pop("main", Label("//tools/testkit:gtest_main"))
    cc_test(name = name, srcs = srcs, deps = deps + [main], **attrs)

def _with_needs(needs, kwargs):
    _check_names("needs", needs, _NEEDS.keys())
    attrs = dict(kwargs, env = dict(kwargs.get("env", {})))
    for need in needs:
        anchor = _NEEDS[need]
        _extend(attrs, data = [anchor, anchor.same_package_label("files")])
        attrs["env"]["SAMESIGHT_INPUT_" + need.upper()] = "$(rootpath {})".format(anchor)
    return attrs

def _extend(attrs, **additions):
    for key, values in additions.items():
        attrs[key] = attrs.get(key, []) + values

def _check_names(argument, given, known):
    for each in given:
        if each not in known:
            fail("{} has {}. Choose from {}.".format(argument, repr(each), ", ".join(known)))
