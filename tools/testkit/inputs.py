"""Finding the models and files that a test or a benchmark names in `needs`."""

import json
import os
from pathlib import Path

# Bazel's paths are relative to where the process starts, and a test may move elsewhere.
_START = Path.cwd()
_PINS = Path(__file__).parents[2] / "third_party/models.json"


def under_bazel_test() -> bool:
    return "TEST_SRCDIR" in os.environ


def declared_folder(need: str) -> Path | None:
    """The folder that Bazel provides for `need`, if the target declares it."""
    anchor = os.environ.get(f"SAMESIGHT_INPUT_{need.upper()}")
    return Path(os.path.normpath(_START / anchor)).parent if anchor else None


def model_folder(name: str) -> Path:
    """A model of third_party/models.json: Bazel's copy, or else the pinned revision from the hub."""
    if folder := declared_folder(name):
        return folder
    from huggingface_hub import hf_hub_download

    pin = json.loads(_PINS.read_text())[name]
    files = [hf_hub_download(pin["id"], file, revision=pin["revision"]) for file in pin["sha256"]]
    return Path(files[0]).parent
