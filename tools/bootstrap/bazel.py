"""Bazel and its rules, for machines that reach neither GitHub nor the Bazel Central Registry."""

import shutil
from pathlib import Path

from bootstrap import apt
from bootstrap.cache import cached_folder
from bootstrap.conda import conda_prefix
from bootstrap.steps import CHECKOUT, SetupError, announce

_DEBIAN_RELEASE = "forky"

# Module name: Debian's package, and its folder under /usr/share/bazel. Later releases of rules_python and
# rules_cc need modules that aren't here.
_MODULES = {
    "bazel_features": ("bazel-features", "tools/features"),
    "bazel_skylib": ("bazel-skylib", "tools/skylib"),
    "platforms": ("bazel-platforms", "tools/platforms"),
    "rules_cc": ("bazel-rules-cc=0.0.11-*", "rules/cc"),
    "rules_java": ("bazel-rules-java=7.*", "rules/java"),
    "rules_license": ("bazel-rules-license", "rules/license"),
    "rules_proto": ("bazel-rules-proto", "rules/proto"),
    "rules_python": ("bazel-rules-python=0.22.1-*", "rules/python"),
}
# Bazel's built-in module names these, but nothing that we build loads from them.
_UNUSED_MODULES = ("apple_support", "buildozer", "protobuf", "zlib")

# Our own repositories, and where Debian's copy of each is unpacked. third_party has a BUILD file for some.
_LIBRARIES = {
    "abseil": "abseil",
    "google_benchmark": "benchmark",
    "googletest": "usr/src/googletest",
    "stb": "usr/include/stb",
}
_BUILD_FILES = sorted((CHECKOUT / "third_party").glob("*.BUILD"))
# Their names in WORKSPACE mode, here, and in a module that depends on this one.
_NAME_PREFIXES = ("", "_main~third_party~", "samesight~~third_party~")
_SYSTEM_TRUST_STORE = Path("/etc/ssl/certs/java/cacerts")


def bazel_prefix() -> Path:
    version = (CHECKOUT / ".bazelversion").read_text().strip()
    return conda_prefix("bazel", [f"bazel={version}", "buildifier=8.5.1", "openjdk=21"])


def bazel_command() -> list[str]:
    """Bazel with its start-up flags."""
    prefix = bazel_prefix()
    command = [
        str(prefix / "bin/bazel-real"),  # conda's `bazel` wrapper splits arguments at spaces.
        f"--server_javabase={prefix}/lib/jvm",
        f"--output_user_root={prefix}/share/bazel",  # Elsewhere, its helpers can't find their libraries.
        "--max_idle_secs=900",
    ]
    if _SYSTEM_TRUST_STORE.exists():  # It has the certificate of a company's proxy; the JDK's own doesn't.
        command.append(f"--host_jvm_args=-Djavax.net.ssl.trustStore={_SYSTEM_TRUST_STORE}")
    if rules := _debian_rules():
        command.append(f"--bazelrc={rules}/bazelrc")
    return command


def _debian_rules() -> Path | None:
    """The folder with Debian's copy of the rules. Without one, Bazel fetches them as it usually does."""
    source = apt.debian_source(_DEBIAN_RELEASE)
    if source is None:
        return None
    recipe = "".join(path.read_text() for path in (Path(__file__), *_BUILD_FILES))
    try:
        return cached_folder("rules", recipe, lambda folder: _unpack_rules(source, folder))
    except SetupError as error:
        announce(f"{error}\nBazel will take its rules from the Central Registry instead.")
        return None


def _unpack_rules(source: str, folder: Path) -> None:
    apt.unpack(
        [*(package for package, _ in _MODULES.values()), "googletest", "libstb-dev"], folder, source=source
    )
    apt.unpack_sources(["abseil", "benchmark"], folder, source=source)
    (folder / "registry").mkdir()
    flags = [f"--registry={(folder / 'registry').as_uri()}"]
    for name, (_, path) in _MODULES.items():
        flags += [
            f"--override_{kind}={name}={folder}/usr/share/bazel/{path}" for kind in ("module", "repository")
        ]
    for name in _UNUSED_MODULES:
        (folder / name).mkdir()
        (folder / name / "MODULE.bazel").write_text(f'module(name = "{name}")\n')
        flags.append(f"--override_module={name}={folder / name}")

    # As third_party/repositories.bzl patches it.
    for build in (folder / "abseil").rglob("BUILD.bazel"):
        build.write_text(
            build.read_text().replace("@rules_cc//cc/compiler:emscripten", "@platforms//cpu:wasm32")
        )
    for build in _BUILD_FILES:
        shutil.copyfile(build, folder / _LIBRARIES[build.stem] / "BUILD.bazel")
    for name, path in _LIBRARIES.items():
        (folder / path / "REPO.bazel").touch()
        flags += [f"--override_repository={prefix}{name}={folder / path}" for prefix in _NAME_PREFIXES]
    (folder / "bazelrc").write_text("".join(f"common {flag}\n" for flag in flags))
