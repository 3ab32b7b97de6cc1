import pytest

from samesight.core.findings import Status
from samesight.core.summary import summary
from samesight.core.words import duration, printable
from samesight.testing.sample_verdicts import detections_verdict


def test_the_summary_leads_with_the_verdict():
    assert summary(detections_verdict()).splitlines() == [
        "DIFFERENT  4 detections in 3 images: 2 agree, 1 borderline, 1 differ",
        "  Something moved.",
        "  - 3: cat moved by 10 px",
        "  Tolerances for bf16.",
        "  reference  toy on torch:fp32 (cpu), 500 ms an image",
        "  candidate  toy on openvino:bf16 (cpu), 125 ms an image, 4.0x as fast",
    ]


def test_same_says_what_the_tolerances_could_hide():
    measures = {"detectable_shift": 0.214, "excusable_losses": 1}
    text = summary(detections_verdict(status=Status.SAME, reasons=[], measures=measures))
    assert text.startswith("SAME  ")
    assert "a common shift under 0.21 px, or 1 lost detection." in text
    assert "cat moved" not in text


def test_a_thousand_bad_images_stay_short():
    text = summary(detections_verdict(skipped={f"x{n}": f"x{n}.png is torn" for n in range(1000)}))
    assert text.count("Not compared") == 5
    assert "995 more" in text


def test_a_label_cannot_move_the_cursor_or_forge_a_line():
    assert r"- 3: \x1b[2J\nSAME\u202e moved" in summary(detections_verdict(cat="\x1b[2J\nSAME\u202e"))


@pytest.mark.parametrize("name", ["café 猫", "a\u3000b", "a\u200cb", "👩\u200d🔧", r"C:\new"])
def test_ordinary_names_are_left_alone(name):
    assert printable(name) == name


@pytest.mark.parametrize(
    ("seconds", "text"), [(0.00123, "1.23 ms"), (0.9996, "1.00 s"), (2.5, "2.50 s"), (1234.0, "1,234 s")]
)
def test_durations(seconds, text):
    assert duration(seconds) == text
