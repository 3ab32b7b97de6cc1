"""What another workspace loads: `load("@samesight//:defs.bzl", "samesight_test")`. See docs/gate.md."""

load("//tools/bazel/gate:macro.bzl", _samesight_test = "samesight_test")

samesight_test = _samesight_test
