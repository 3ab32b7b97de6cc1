"""The harness's layers. docs/architecture.md says what each holds, and stack_test.py reads this list."""

load("@rules_python//python:defs.bzl", "py_library")

# From the bottom up: a layer's folder or file, and the light packages that it is the first to need.
LAYERS = [
    ("base", ["filelock", "fsspec", "numpy", "platformdirs", "psutil", "typing_extensions"]),
    ("core", ["pillow", "scipy"]),
    ("tasks", ["pycocotools"]),
    ("judge", []),
    ("onnx_tools", []),
    ("engine", []),
    ("inputs", ["pyyaml"]),
    ("decoders", []),
    ("models", []),
    ("runners", []),
    ("sides", []),
    ("datasets", ["tqdm"]),
    ("diagnosis", []),
    ("reports", []),
    ("commands", []),
    ("gate", []),
    ("cli", []),
]

# buildifier: disable=unnamed-macro
def stack():
    """Declares a library for each layer, which depends on the one below it and so on all below that."""
    below = ":entry"
    for name, packages in LAYERS:
        py_library(
            name = name + "_layer",
            srcs = native.glob([name + ".py", name + "/**/*.py"], exclude = ["**/*_test.py"], allow_empty = True),
            data = native.glob([name + "/page/*"], allow_empty = True),
            deps = [below] + ["@pypi//" + package for package in packages],
        )
        below = ":{}_layer".format(name)
