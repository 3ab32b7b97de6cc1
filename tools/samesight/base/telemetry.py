"""Keeping the libraries that we load from reporting to their makers."""

import os

# Each library reads its switch as it loads.
SWITCHES = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}


def switch_off() -> None:
    """`import samesight` calls this, and every backend, child process and Ray worker starts with that import."""
    for name, value in SWITCHES.items():
        os.environ.setdefault(name, value)
