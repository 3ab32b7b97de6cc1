"""Compiles each backend's kernels into the wheel, where there is a compiler. Without them it holds their sources."""

import platform
import runpy
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class KernelsHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        # An editable install builds them when they change.
        if version == "editable":
            return
        root = Path(self.root)
        native = runpy.run_path(str(root / "tools/samesight/base/native.py"))
        for folder in sorted(
            [*root.glob("*/kernels"), root / "edgetpu/cpp", root / "tools/samesight/engine/kernels"]
        ):
            library = Path(self._scratch.name, folder.parent.name + native["LIBRARY"])
            try:
                native["build_library"](folder, library)
            except (OSError, subprocess.CalledProcessError):
                self.app.display_warning(
                    f"The kernels in {folder.relative_to(root)} are left out. {native['COMPILER_ADVICE']}"
                )
                continue
            build_data["force_include"][str(library)] = str(folder.relative_to(root) / native["LIBRARY"])
        if not build_data["force_include"]:
            return
        system = sysconfig.get_platform()
        if sys.platform == "darwin":
            # Python's own may be "universal2", and for a macOS that is too old for C++17.
            system = f"macosx-{native['OLDEST_MACOS']}-{platform.machine()}"
        # They are called through ctypes, so one wheel serves every Python.
        build_data["tag"] = "py3-none-" + system.replace("-", "_").replace(".", "_")
        build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
