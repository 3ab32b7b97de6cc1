#!/bin/sh
# Succeeds if this machine has the device. Bazel, pytest and C++ tests all ask here, so they agree.

exists() { [ -e "$1" ]; }

case "$1" in
cpu) true ;;
gpu) exists /dev/nvidia[0-9]* || exists /dev/nvhost-gpu || exists /usr/lib/wsl/lib/nvidia-smi ;;
# A Coral on USB changes its id once its firmware is loaded.
edgetpu) exists /dev/apex_[0-9]* || grep -Eqs '^PRODUCT=(1a6e/89a|18d1/9302)/' /sys/bus/usb/devices/*/uevent ;;
npu) exists /dev/davinci[0-9]* ;;
*)
  echo "usage: $0 cpu|gpu|edgetpu|npu" >&2
  exit 2
  ;;
esac
