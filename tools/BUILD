load("@rules_python//python:defs.bzl", "py_library")

# Makes the packages in this folder importable by their own names: `import samesight`.
py_library(
    name = "import_root",
    imports = ["."],
    visibility = ["//visibility:public"],
)
