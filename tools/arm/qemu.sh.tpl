#!/bin/sh
# Runs an aarch64 program. The Coral Dev Board's processor is the default, since it has the fewest instructions.
exec '%{prefix}/bin/qemu-execve-aarch64' -cpu "${QEMU_CPU:-cortex-a53}" \
  -L '%{prefix}/aarch64-conda-linux-gnu/sysroot' -E 'LD_LIBRARY_PATH=%{runtimes}' "$@"
