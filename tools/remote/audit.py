"""What analysis alone can tell about --config=remote."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bootstrap.cache import cache_root
from bootstrap.steps import CHECKOUT, SetupError
from remote.workers import DEVICES

_CLIENT_REPOSITORIES = ("local_config_cc//", "pypi_installed//")
_CLIENT_TAGS = {"exclusive", "local", "no-remote", "no-remote-exec"}


def faults(rule: dict[str, Any], client_folders: Sequence[Path]) -> Iterator[str]:
    """What ties a rule to the client, or sends it to the wrong worker. rule: as cquery's jsonproto has it."""
    attributes = {each["name"]: each for each in rule["attribute"]}
    tags = set(attributes.get("tags", {}).get("stringListValue", []))
    folders = "|".join(re.escape(str(each)) for each in client_folders)
    if any(repository in rule["name"] for repository in _CLIENT_REPOSITORIES):
        yield "describes the client's compiler or Python"
    for name, attribute in attributes.items():
        if name != "generator_location" and re.search(rf"(?<![\w./-])({folders})/", str(attribute)):
            yield f"has a path of the client in {name}"
    if not rule["ruleClass"].endswith("_test"):
        return
    if inherited := attributes.get("env_inherit", {}).get("stringListValue"):
        yield f"inherits {', '.join(inherited)} from the client"
    if tags & _CLIENT_TAGS:
        yield "is tagged to run on the client"
    properties = {
        each["key"]: each["value"] for each in attributes["exec_properties"].get("stringDictValue", [])
    }
    device = next((each for each in DEVICES if each in tags), "cpu")
    if (pool := properties.get("test.Pool", "cpu")) != device:
        yield f"is a test for the {device}, but goes to the pool {pool}"


def audit(query: str) -> None:
    """query: cquery's jsonproto of the tests and all that they depend on."""
    rules = [each["target"]["rule"] for each in json.loads(query)["results"] if "rule" in each["target"]]
    folders = [CHECKOUT, cache_root()]
    if found := {f"{rule['name']} {fault}." for rule in rules for fault in faults(rule, folders)}:
        raise SetupError("\n".join(sorted(found)))
    print(f"None of the {len(rules)} rules behind the tests depends on the client or goes to the wrong pool.")
