"""The outcomes of trials, kept in the cache so that a search goes on where it was stopped."""

import hashlib
import json
from collections.abc import Collection

from samesight.base import cache
from samesight.base.files import write_files

_VERSION = 1


class TrialLog:
    def __init__(self, *facts: object) -> None:
        """facts: all that determines a trial's outcome, but for the layers that it keeps."""
        self._path = cache.folder_for("trials", _VERSION, *facts) / "trials.json"
        try:
            self._passed = dict(json.loads(self._path.read_bytes())["passed"])
        except (OSError, ValueError, KeyError, TypeError):
            self._passed = {}

    def outcome(self, kept: Collection[str]) -> bool | None:
        passed = self._passed.get(_key(kept))
        return passed if isinstance(passed, bool) else None

    def record(self, kept: Collection[str], passed: bool) -> None:
        self._passed[_key(kept)] = passed
        with cache.locked(self._path.parent):
            write_files({self._path: json.dumps({"version": _VERSION, "passed": self._passed})})


def _key(kept: Collection[str]) -> str:
    return hashlib.sha256(repr(sorted(kept)).encode()).hexdigest()[:16]
