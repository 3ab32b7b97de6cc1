"""A backend's C++ kernels, as the library that samesight/native.py loads."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

COPTS = ["-std=c++17", "-O3", "-ffp-contract=fast", "-fno-strict-aliasing", "-fno-trapping-math", "-fopenmp"]
_SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]

def kernels(name, srcs, hdrs):
    """Makes `NAME`, `libNAME.so`, and for tests `NAME_sanitized`, with ASan and UBSan.

    Args:
      name: "kernels", by convention.
      srcs: C++ files.
      hdrs: What they include.
    """
    cc_library(name = name, srcs = srcs, textual_hdrs = hdrs, copts = COPTS, linkopts = ["-fopenmp"], alwayslink = True)
    cc_binary(name = "lib{}.so".format(name), linkshared = True, deps = [name])
    cc_library(
        name = name + "_sanitized",
        testonly = True,
        srcs = srcs,
        textual_hdrs = hdrs,
        copts = COPTS + _SANITIZERS + ["-O1"],
        linkopts = ["-fopenmp"] + _SANITIZERS,
    )
