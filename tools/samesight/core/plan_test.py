import json

import numpy as np
import pytest

from samesight import SamesightError
from samesight.core.plan import Sensitivity, plan_keeping, read_plan
from samesight.inputs.config import read_config
from samesight.inputs.settings import Settings
from samesight.models import embedded

VERSION_1 = {
    "format": "samesight-plan",
    "version": 1,
    "runner": "openvino",
    "precision": "int8",
    "layers": {"a": "fp32", "b": "int8"},
    "ranges": {"a": 2.5, "b": [[0.1, 1e-9]]},
}


def test_the_format_and_its_exact_numbers(tmp_path):
    layers = [
        Sensitivity("a", 1, ranges=np.float32(2.5)),
        Sensitivity("b", 1, ranges=np.float32([[0.1, 1e-9]])),
        Sensitivity("c", 1, lowers=False),
    ]
    text = plan_keeping({"a"}, layers, "openvino", "int8").text()
    assert json.loads(text) == VERSION_1
    (tmp_path / "p.json").write_text(text, "utf-16")
    plan = read_plan(tmp_path / "p.json")
    assert (plan.kept, plan.ranges["b"].tolist()) == ({"a"}, layers[1].ranges.tolist())
    with pytest.raises(SamesightError, match=r"p\.json has ranges of shape \[1, 2\] for 'b'"):
        plan.ranges_of("b", ())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": "other"}, "is not a plan"),
        ({"version": 2}, "format version 2"),
        ({"weight_bits": 4}, "weight_bits is 4"),
        ({"precision": "fp32"}, "Choose from fp16"),
        ({"version": "1"}, "its version is"),
        ({"version": 1.0}, "its version is 1.0"),
        ({"runner": ""}, "a runner's name"),
        ({"layers": []}, "no layers"),
        ({"layers": {"a": "fp16"}}, "'a' is 'fp16'. Write fp32 or int8"),
        ({"ranges": []}, "not listed by layer"),
        ({"ranges": {"a": 1}}, "'b' is int8, and has no ranges"),
        *(({"ranges": {"b": bad}}, "finite numbers") for bad in (None, "x", [[1], [1, 2]], 1e39, {})),
    ],
)
def test_a_faulty_plan_is_refused_by_name(tmp_path, change, message):
    (tmp_path / "p.json").write_text(json.dumps(VERSION_1 | change))
    with pytest.raises(SamesightError, match=rf"p\.json.*{message}"):
        read_plan(tmp_path / "p.json")


def test_a_config_names_a_plan_beside_it_and_a_model_names_none(tmp_path):
    (tmp_path / "c.toml").write_text('plan = "p.json"')
    assert read_config(tmp_path / "c.toml") == {"plan": str(tmp_path / "p.json")}
    assert "plan" not in embedded.own_text(Settings(plan="p.json"))
    with pytest.raises(ValueError, match="names another file"):
        embedded.from_own(json.dumps({"version": 1, "settings": {"Plan": "p.json"}}))
