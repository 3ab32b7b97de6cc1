"""Peers that are no dependency of samesight, as Ultralytics is under the AGPL. They run only in a child process."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

from testkit.peers import ULTRALYTICS


def _install() -> Path:
    folder = user_cache_path("samesight-setup", ensure_exists=True) / "-".join(ULTRALYTICS).replace("==", "-")
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch, "packages")
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", str(draft)]
            subprocess.run([*pip, *ULTRALYTICS], check=True)
            draft.rename(folder)
    return folder


def run_with_peers(program: str, folder: Path, *arguments: Path) -> None:
    """program: a file beside this one."""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([*sys.path, str(_install())]),
        "YOLO_AUTOINSTALL": "false",
        "YOLO_CONFIG_DIR": str(folder),
        "YOLO_OFFLINE": "true",
        "YOLO_VERBOSE": "false",
    }
    subprocess.run(
        [sys.executable, "-P", Path(__file__).with_name(program), *arguments],
        cwd=folder,
        env=environment,
        check=True,
    )
