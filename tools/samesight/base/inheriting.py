"""Handing a pipe and open files to a child process. Windows has handles for that, where others have descriptors."""

import os
import subprocess
import sys
from collections.abc import Sequence
from multiprocessing import connection
from typing import Any


def passed(pipe: Any, descriptors: Sequence[int]) -> tuple[list[int], dict[str, Any]]:
    """The numbers to give to `received` there, and options for `subprocess.Popen`."""
    if sys.platform == "win32":
        import msvcrt

        handles = [pipe.fileno(), *map(msvcrt.get_osfhandle, descriptors)]
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        return handles, {"startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles})}
    return [pipe.fileno(), *descriptors], {"pass_fds": [pipe.fileno(), *descriptors]}


def received(handles: Sequence[int]) -> tuple[Any, list[int]]:
    """The pipe, and the files' descriptors."""
    pipe, *files = handles
    if sys.platform == "win32":
        import msvcrt

        return connection.PipeConnection(pipe), [msvcrt.open_osfhandle(each, os.O_RDWR) for each in files]
    return connection.Connection(pipe), files
