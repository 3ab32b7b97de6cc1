import numpy as np
import pytest
from PIL import Image

from samesight import SamesightError, demo
from samesight.commands import demo as module
from samesight.inputs.photographs import photographs


def strip(paths, out):
    """As wide as DETR takes an image, so that it is not enlarged."""
    tiles = [np.asarray(Image.open(path).convert("RGB").resize((333, 256))) for path in [*paths, *paths][:4]]
    Image.fromarray(np.hstack(tiles)).save(out)
    return out


@pytest.mark.parametrize("whole", [False, pytest.param(True, marks=pytest.mark.manual)])
def test_the_sound_port_is_the_same_and_the_faulty_one_is_not(detr_dir, tmp_path, monkeypatch, whole):
    if not whole:
        # Exporting DETR takes a minute, and each run of it seconds.
        strips = [strip(photographs()[first::2], tmp_path / f"{first}.png") for first in range(2)]
        monkeypatch.setattr(module, "photographs", lambda: strips)
    verdicts = demo(model=detr_dir, html=tmp_path / "demo.html", on=None if whole else "torch")
    assert verdicts.as_expected, verdicts
    assert (verdicts.sound.candidate.runner != "torch") == whole
    assert sum(verdicts.sound.counts.values()) >= (10 if whole else 5)
    page = (tmp_path / "demo.html").read_text()
    assert all(title in page for title in module.TITLES)
    [cause] = verdicts.faulty.causes
    assert (cause.id, cause.text) == ("channel_order", "The program gives BGR; the model expects RGB.")
    assert cause.text in page
    assert verdicts.sound.causes == ()
    assert not verdicts._replace(faulty=verdicts.sound).as_expected


def test_a_report_that_cannot_be_written_is_refused_before_any_work(tmp_path):
    with pytest.raises(SamesightError, match=tmp_path.name):
        demo(model="no such model", html=tmp_path)
