"""The adapters against the real mmcv and Detectron2.

bazel run //npu_ops:parity -- [--record]
"""

import argparse
import json
import sys
from collections import defaultdict
from importlib import import_module

from npu_ops.benchmarks.calls import perform
from npu_ops.benchmarks.peers import difference, perform_in
from npu_ops.fixtures.peer_calls import RECORDED, digest, peer_calls
from samesight.plugin.testing import table

_TOLERANCE = 1e-4


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", action="store_true", help="write a digest of their results for the tests")
    record = parser.parse_args().record
    worst: defaultdict[str, float] = defaultdict(float)
    digests = {}
    for peer, calls in peer_calls().items():
        results = [result for result, _ in perform_in(peer, calls)]
        digests[peer] = list(map(digest, results))
        for call, theirs in zip(calls, results, strict=True):
            name = f"{peer} {call[0]}{'' if call[2] is None else ', backward'}"
            worst[name] = max(
                worst[name], difference(perform(import_module(f"npu_ops.{peer}"), call)[0], theirs)
            )
    if record:
        RECORDED.resolve().write_text(json.dumps(digests) + "\n")
    print(
        table(
            [
                [name, f"{error:.1e}", "ok" if error <= _TOLERANCE else "FAILED"]
                for name, error in worst.items()
            ]
        )
    )
    return int(max(worst.values()) > _TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
