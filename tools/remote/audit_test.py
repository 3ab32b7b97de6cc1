from pathlib import Path

import pytest

from remote.audit import faults


def faults_of(name="//a:test", tags=("gpu",), pool="gpu", inherits=(), args=()):
    attributes = [
        {"name": "tags", "stringListValue": tags},
        {"name": "env_inherit", "stringListValue": inherits},
        {"name": "args", "stringListValue": args},
        {"name": "exec_properties", "stringDictValue": [{"key": "test.Pool", "value": pool}] if pool else []},
    ]
    return list(faults({"name": name, "ruleClass": "py_test", "attribute": attributes}, [Path("/cache")]))


def test_sound_tests_have_no_fault():
    assert faults_of() == faults_of(tags=["cpu"], pool=None, args=["tests/cache/a"]) == []


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"name": "@@rules_cc~~cc_configure_extension~local_config_cc//:k8"}, "client's compiler"),
        ({"args": ["--python=/cache/bin/python"]}, "path of the client in args"),
        ({"inherits": ["HOME"]}, "inherits HOME"),
        ({"tags": ["gpu", "local"]}, "run on the client"),
        ({"pool": None}, "for the gpu, but goes to the pool cpu"),
        ({"tags": ["cpu"]}, "for the cpu, but goes to the pool gpu"),
    ],
)
def test_each_fault_is_found(change, fault):
    (found,) = faults_of(**change)
    assert fault in found
