import pytest

from samesight import SamesightError, demo
from samesight.commands.demo import TITLES


def test_the_sound_port_is_the_same_and_the_faulty_one_is_not(detr_dir, tmp_path):
    verdicts = demo(model=detr_dir, html=tmp_path / "demo.html")
    assert verdicts.as_expected, verdicts
    assert verdicts.sound.candidate.runner != "torch"
    assert sum(verdicts.sound.counts.values()) >= 10
    page = (tmp_path / "demo.html").read_text()
    assert all(title in page for title in TITLES)
    [cause] = verdicts.faulty.causes
    assert (cause.id, cause.flags) == ("channel_order", ("--against-set", "channels=rgb"))
    assert cause.text in page
    assert verdicts.sound.causes == ()
    assert not verdicts._replace(faulty=verdicts.sound).as_expected


def test_a_report_that_cannot_be_written_is_refused_before_any_work(tmp_path):
    with pytest.raises(SamesightError, match=tmp_path.name):
        demo(model="no such model", html=tmp_path)
