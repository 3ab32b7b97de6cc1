"""A backend's C++ kernels, as the library that samesight/base/native.py loads."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

COPTS = ["-std=c++17", "-O3", "-ffp-contract=fast", "-fno-strict-aliasing", "-fno-trapping-math", "-fopenmp"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]

def kernels(name, srcs, hdrs):
    """Makes `NAME`, `libNAME.so`, and for tests `NAME_sanitized`, with ASan and UBSan.

    Args:
      name: "kernels", by convention.
      srcs: C++ files.
      hdrs: What they include.
    """

    # Each is built only for what needs it.
    common = dict(srcs = srcs, textual_hdrs = hdrs, tags = ["manual"])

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
