"""A progress bar for a build, which can take minutes."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

_SHOWN_AFTER_S = 2


@contextmanager
def monitor(module: Any) -> Iterator[Any]:
    """It counts the steps of the outermost phase, and names the innermost. Ctrl-C stops the build."""
    # None shows it on a terminal only. The command's --quiet sets this level.
    hidden = True if logging.getLogger("samesight").level > logging.INFO else None
    bar = tqdm(
        desc="Building the engine", unit="step", leave=False, delay=_SHOWN_AFTER_S, disable=hidden, miniters=0
    )
    outermost: set[str] = set()
    interrupted: list[KeyboardInterrupt] = []

    class Monitor(module.IProgressMonitor):  # type: ignore[misc]
        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            if not parent_phase:
                outermost.add(phase_name)
                bar.total = (bar.total or 0) + num_steps

        def step_complete(self, phase_name: str, step: int) -> bool:
            try:
                bar.set_postfix_str(phase_name, refresh=False)
                bar.update(phase_name in outermost)
            except KeyboardInterrupt as interruption:
                interrupted.append(interruption)
            return not interrupted

        def phase_finish(self, phase_name: str) -> None:
            outermost.discard(phase_name)

    with bar:
        yield Monitor()
    if interrupted:
        raise interrupted[0]
