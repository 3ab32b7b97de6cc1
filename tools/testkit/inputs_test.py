import hashlib
import json
from pathlib import Path

import pytest

PINS = json.loads((Path(__file__).parents[2] / "third_party/models.json").read_text())


@pytest.mark.parametrize("model", PINS)
def test_a_model_fixture_gives_the_pinned_files(request, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = request.getfixturevalue(f"{model}_dir")
    for file, sha256 in PINS[model]["sha256"].items():
        assert hashlib.sha256((folder / file).read_bytes()).hexdigest() == sha256
