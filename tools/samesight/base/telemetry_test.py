import json
import os
import subprocess
import sys

import pytest

from samesight.base.telemetry import SWITCHES
from testkit.toy_images import write_many
from testkit.toy_onnx import grid_detector

# OpenVINO keeps quiet by itself where it finds one of these.
CI_VARIABLES = ("CI", "TF_BUILD", "JENKINS_URL")
# Notes each switch as its library starts to load, and refuses and notes every use of the network.
WATCHED = """
import json, os, sys
SWITCH_OF = {"onnxruntime": "ORT_DISABLE_TELEMETRY", "openvino": "OPENVINO_TELEMETRY_OPTOUT"}
seen = {}
def watch(event, arguments):
    if event == "import" and arguments[0].partition(".")[0] in SWITCH_OF:
        library = arguments[0].partition(".")[0]
        seen.setdefault(library, os.environ.get(SWITCH_OF[library]))
    elif event in ("socket.connect", "socket.getaddrinfo", "urllib.Request"):
        seen["network"] = event
        raise OSError("no network in a test")
sys.addaudithook(watch)
exec(sys.argv[1])
print(json.dumps(seen))
"""


def watched(code, home, **variables):
    home.mkdir()
    inherited = {name: x for name, x in os.environ.items() if name not in (*SWITCHES, *CI_VARIABLES)}
    environment = inherited | {"HOME": str(home), "PYTHONPATH": os.pathsep.join(sys.path), **variables}
    command = [sys.executable, "-c", WATCHED, code]
    return json.loads(subprocess.check_output(command, env=environment, text=True).splitlines()[-1])


def test_a_check_tells_nobody_and_leaves_no_identifier(tmp_path):
    model, photos = grid_detector(tmp_path / "model.onnx"), write_many(tmp_path / "photos", 2)
    code = f"import samesight; samesight.check({str(model)!r}, {str(photos)!r}, on='openvino:fp32')"
    assert watched(code, tmp_path / "home") == {"onnxruntime": "1", "openvino": "1"}
    assert [path for path in (tmp_path / "home").rglob("*") if path.is_file()] == []


@pytest.mark.parametrize("name", SWITCHES)
def test_the_user_s_own_choice_stands(tmp_path, name):
    code = f"import samesight; seen['value'] = os.environ[{name!r}]"
    assert watched(code, tmp_path / "home", **{name: "mine"}) == {"value": "mine"}
