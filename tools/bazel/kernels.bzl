"""A backend's C++ kernels, as the library that samesight/base/native.py loads."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")
load(":defs.bzl", "device_test")

COPTS = ["-std=c++17", "-O3", "-ffp-contract=fast", "-fno-strict-aliasing", "-fno-trapping-math", "-fopenmp"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]

def kernels(name, srcs, hdrs, slow_to_sanitize = False):
    """Makes `NAME`, `libNAME.so`, and two tests of NAME_test.cc: `NAME_test` with ASan and UBSan, and `optimised_test`.

    Args:
      name: "kernels", by convention.
      srcs: C++ files.
      hdrs: What they include.
      slow_to_sanitize: Whether `NAME_test` is left out of `//...`.
    """

    # Each is built only for what needs it.
    common = dict(srcs = srcs, textual_hdrs = hdrs, deps = [Label("//tools/samesight/base/cpp")], tags = ["manual"])

    # Without `linkstatic`, it would claim the file libNAME.so too.
    cc_library(name = name, copts = COPTS, linkopts = ["-fopenmp"], alwayslink = True, linkstatic = True, **common)
    cc_binary(name = "lib{}.so".format(name), linkshared = True, deps = [name])
    cc_library(
        name = name + "_sanitized",
        testonly = True,
        copts = COPTS + SANITIZERS + ["-O1"],
        linkopts = ["-fopenmp"] + SANITIZERS,
        **common
    )
    device_test(
        name = name + "_test",
        srcs = [name + "_test.cc"],
        # LeakSanitizer needs ptrace, which sandboxes forbid.
        env = {"ASAN_OPTIONS": "detect_leaks=0"},
        manual = slow_to_sanitize,
        deps = [name + "_sanitized"],
    )

    # On the code as it ships. Arm needs it, since the Python tests don't run under qemu.
    device_test(
        name = "optimised_test",
        srcs = [name + "_test.cc"],
        copts = ["-O0"],
        manual = True,
        deps = [name],
    )
