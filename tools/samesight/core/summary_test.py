import pytest

from samesight.core.findings import Cause, Status
from samesight.core.loss import Interval, Loss
from samesight.core.summary import summary
from samesight.core.words import duration, printable
from samesight.testing.sample_verdicts import detections_verdict


def test_the_summary_leads_with_the_verdict():
    loss = Loss("AP", 31.2, 24.0, 38.4, 10, 3, 2, by_size={"small objects": Interval(60, 45, 75)})
    cause = Cause("box_shift", "Its boxes lie 10 px to the right.", 0.5, 1)
    assert summary(detections_verdict(loss=loss, causes=[cause])).splitlines() == [
        "DIFFERENT  The port has a fault: it differs from the reference in a way that rounding does not.",
        "  It loses about 31% (likely 24 to 38%) of the reference's AP. The budget is 10%.",
        "  It loses most in small objects 60%.",
        "  Cause (box_shift): Its boxes lie 10 px to the right.",
        "    The fault is in the output code or the export's last layers. "
        "With that allowed for, agreement goes from 50% to 100%.",
        "  How to fix it: docs/causes/boxes.md",
        "  4 detections in 3 images: 2 agree, 1 borderline, 1 differ",
        "  Something moved.",
        "  - 3: cat moved by 10 px",
        "  Tolerances for bf16.",
        "  reference  toy on torch:fp32 (cpu), 500 ms an image",
        "  candidate  toy on openvino:bf16 (cpu), 125 ms an image, 4.0x as fast",
    ]


def test_same_says_what_the_tolerances_could_hide():
    measures = {"detectable_shift": 0.214, "excusable_losses": 1}
    text = summary(detections_verdict(status=Status.SAME, reasons=[], faults=[], measures=measures))
    assert text.startswith("SAME  ")
    assert "a common shift under 0.21 px, or 1 confident detection lost." in text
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
