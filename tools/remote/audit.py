"""`grid check --quick`: what analysis alone can tell about --config=remote."""

import json
import re
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bootstrap.cache import cache_root
from bootstrap.steps import CHECKOUT, SetupError

_DEVICES = ("gpu", "edgetpu", "npu")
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
    device = next((each for each in _DEVICES if each in tags), "cpu")
    if (pool := properties.get("test.Pool", "cpu")) != device:
        yield f"is a test for the {device}, but goes to the pool {pool}"


def audit() -> None:
    flags = ["--config=remote", "--remote_executor=", *(f"--//tools/bazel:{each}" for each in _DEVICES)]
    tests = 'deps(kind(_test, //...) except attr(tags, "\\bmanual\\b", //...))'
    command = [f"{CHECKOUT}/tools/dev", "bazel", "cquery", *flags, "--output=jsonproto", tests]
    query = subprocess.run(command, cwd=CHECKOUT, stdout=subprocess.PIPE)
    if query.returncode != 0:
        raise SetupError("Bazel could not analyse the tests with --config=remote.")
    rules = [
        each["target"]["rule"] for each in json.loads(query.stdout)["results"] if "rule" in each["target"]
    ]
    folders = [CHECKOUT, cache_root()]
    if found := {f"{rule['name']} {fault}." for rule in rules for fault in faults(rule, folders)}:
        raise SetupError("\n".join(sorted(found)))
    print(f"None of the {len(rules)} rules behind the tests depends on the client or goes to the wrong pool.")
