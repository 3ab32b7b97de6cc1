"""The GCC of a remote worker. Bazel's own toolchain would describe the client's."""

load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")
load("@rules_cc//cc:defs.bzl", "cc_toolchain")

_TOOLS = ["ar", "cpp", "dwp", "gcc", "gcov", "ld", "llvm-cov", "nm", "objcopy", "objdump", "strip"]
_NO_FILES = ["all_files", "compiler_files", "dwp_files", "linker_files", "objcopy_files", "strip_files"]

def workers_gcc(name):
    """Makes a cc_toolchain for any version of GCC in /usr/bin, with the flags that Bazel gives a local one.

    Args:
      name: Of the cc_toolchain.
    """
    cc_toolchain_config(
        name = name + "_config",
        abi_libc_version = "local",
        abi_version = "local",
        compile_flags = ["-fstack-protector", "-Wall", "-Wno-free-nonheap-object", "-fno-omit-frame-pointer"],
        compiler = "gcc",
        cpu = "k8",
        cxx_builtin_include_directories = ["/usr/include", "/usr/lib/gcc", "/usr/local/include"],
        dbg_compile_flags = ["-g"],
        host_system_name = "local",
        link_flags = ["-Wl,-no-as-needed", "-Wl,-z,relro,-z,now", "-pass-exit-codes"],
        link_libs = ["-Wl,--push-state,-as-needed", "-lstdc++", "-lm", "-Wl,--pop-state"],
        opt_compile_flags = ["-g0", "-O2", "-D_FORTIFY_SOURCE=1", "-DNDEBUG", "-ffunction-sections", "-fdata-sections"],
        opt_link_flags = ["-Wl,--gc-sections"],
        target_libc = "local",
        target_system_name = "local",
        tool_paths = {tool: "/usr/bin/" + tool for tool in _TOOLS},
        toolchain_identifier = name,
        unfiltered_compile_flags = ["-fno-canonical-system-headers"],
    )
    native.filegroup(name = name + "_files")
    cc_toolchain(
        name = name,
        supports_param_files = True,
        toolchain_config = name + "_config",
        **{attribute: name + "_files" for attribute in _NO_FILES}
    )
