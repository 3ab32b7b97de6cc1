"""The program of every target that `samesight_test` makes."""

import os
import sys

# Tests run side by side, and threads that spin would starve each other.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

if __name__ == "__main__":
    from samesight.gate.bazel import main

    sys.exit(main(sys.argv[1:]))
