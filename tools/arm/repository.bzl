"""The compiler and the emulator behind --config=aarch64."""

def _aarch64_tools_impl(ctx):
    ctx.watch(ctx.attr._installer)
    ctx.report_progress("Installing a compiler and an emulator for aarch64")
    tools = ctx.path(ctx.attr._installer).dirname.dirname
    result = ctx.execute(["python3", "-B", "-m", "arm.install", "tools"], environment = {"PYTHONPATH": str(tools)}, timeout = 3600)
    if result.return_code:
        fail("Could not install the tools for aarch64:\n" + result.stderr)
    prefix = result.stdout.strip()

    # Fetch again if the user empties the cache.
    ctx.watch(prefix + "/.complete")
    runtimes = ctx.path(prefix + "/lib/gcc/aarch64-conda-linux-gnu").readdir()[0]
    folders = {"%{prefix}": prefix, "%{runtimes}": str(runtimes)}
    ctx.template("BUILD", ctx.attr._build, folders, executable = False)
    ctx.template("qemu.sh", ctx.attr._qemu, folders)

aarch64_tools = repository_rule(
    implementation = _aarch64_tools_impl,
    attrs = {
        "_build": attr.label(default = ":tools.BUILD"),
        "_installer": attr.label(default = ":install.py"),
        "_qemu": attr.label(default = ":qemu.sh.tpl"),
    },
    environ = ["XDG_CACHE_HOME"],
)
