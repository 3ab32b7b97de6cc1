load("@bazel_skylib//rules:native_binary.bzl", "native_binary")
load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")
load("@rules_cc//cc:defs.bzl", "cc_toolchain")

package(default_visibility = ["//visibility:public"])

_PREFIX = "%{prefix}"

_TRIPLE = "aarch64-conda-linux-gnu"

cc_toolchain_config(
    name = "config",
    abi_libc_version = "2.34",
    abi_version = "gcc",
    compile_flags = ["-Wall"],
    compiler = "gcc",
    cpu = "aarch64",
    cxx_builtin_include_directories = [_PREFIX],
    dbg_compile_flags = ["-g"],
    host_system_name = "x86_64-linux-gnu",
    # A board's own libstdc++ is older than this compiler's. LiteRT uses that one, so ours stays private.
    link_libs = [
        "-l:libstdc++.a",
        "-Wl,--exclude-libs=libstdc++.a",
        "-lm",
        "-Wl,-rpath-link=%{runtimes}",
    ],
    opt_compile_flags = [
        "-O2",
        "-DNDEBUG",
    ],
    target_libc = "glibc",
    target_system_name = _TRIPLE,
    tool_paths = {
        tool: "{}/bin/{}-{}".format(_PREFIX, _TRIPLE, tool)
        for tool in "ar cpp dwp gcc gcov ld llvm-cov nm objcopy objdump strip".split(" ")
    },
    toolchain_identifier = _TRIPLE,
)

filegroup(name = "none")

cc_toolchain(
    name = "compiler",
    all_files = ":none",
    compiler_files = ":none",
    dwp_files = ":none",
    linker_files = ":none",
    objcopy_files = ":none",
    strip_files = ":none",
    toolchain_config = ":config",
)

native_binary(
    name = "qemu",
    src = "qemu.sh",
    out = "run_qemu",
)
