"""A throw-away PostgreSQL, which listens on a socket in a private folder and on no port."""

import os
import pwd
import subprocess
from pathlib import Path
from typing import Any

from bootstrap.conda import conda_install, conda_prefix
from bootstrap.steps import SetupError
from remote.processes import Processes

_SPECS = ["postgresql=16"]


def start_database(processes: Processes, folder: Path) -> str:
    """Gives its URL. Every user must be able to pass through the parents of `folder`."""
    folder.mkdir(mode=0o700)
    options: dict[str, Any] = {"cwd": folder, "env": {"LC_ALL": "C"}}
    if os.geteuid() == 0:
        # PostgreSQL refuses root, and no other user may enter root's cache. A copy would still read from there.
        nobody = pwd.getpwnam("nobody")
        options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        prefix = folder / "programs"
        conda_install(_SPECS, prefix)
        subprocess.run(["chmod", "-R", "a+rX", prefix], check=True)
        os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    else:
        prefix = conda_prefix("postgresql", _SPECS)

    data = folder / "data"
    create = [
        f"{prefix}/bin/initdb",
        "--username=grid",
        "--auth=trust",
        "--encoding=UTF8",
        "--no-sync",
        str(data),
    ]
    created = subprocess.run(create, capture_output=True, text=True, **options)
    if created.returncode != 0:
        raise SetupError(f"PostgreSQL could not create {data}:\n{created.stderr}")
    settings = ["--listen_addresses=", f"--unix_socket_directories={folder}", "--fsync=off"]
    processes.start("postgresql", [prefix / "bin/postgres", "-D", data, *settings], **options)
    probe = [
        f"{prefix}/bin/pg_isready",
        "--quiet",
        f"--host={folder}",
        "--username=grid",
        "--dbname=postgres",
    ]
    processes.wait_until(lambda: subprocess.run(probe, **options).returncode == 0)
    return f"postgresql+psycopg2://grid@/postgres?host={folder}"
