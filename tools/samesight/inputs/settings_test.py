import pytest

from samesight.base.errors import SamesightError
from samesight.inputs.settings import Size, parse_settings


@pytest.mark.parametrize(
    ("key", "given", "meant"),
    [
        ("size", 224, Size(224, 224)),
        ("size", "640x480", Size(width=640, height=480)),
        ("size", " 640 X 480 ", Size(640, 480)),
        ("mean", "0.485,0.456,0.406", (0.485, 0.456, 0.406)),
        ("mean", "[0.5, 0.25, 0]", (0.5, 0.25, 0)),
        ("mean", [1, 2, 3], (1, 2, 3)),
        ("std", 0.5, (0.5,)),
        ("resize", "Short_Side", "short-side"),
        ("max_size", "1333", 1333),
        ("labels", ["cat", "dog"], {0: "cat", 1: "dog"}),
        ("labels", {"7": "cat"}, {7: "cat"}),
    ],
)
def test_a_value_is_read_as_people_write_it(key, given, meant):
    assert parse_settings({key: given}) == {key: meant}


def test_a_key_may_be_spelled_as_its_flag_and_none_leaves_it_open():
    assert parse_settings({"NMS-IoU": "0.5", "size": None}) == {"nms_iou": 0.5}


@pytest.mark.parametrize(
    ("key", "given"),
    [
        ("size", [480, 640]),
        ("size", 0),
        ("size", 10**6),
        ("size", True),
        ("mean", "0,485"),
        ("mean", "nan"),
        ("mean", 10**400),
        ("mean", True),
        ("mean", {"1": 2}),
        ("scale", 10**400),
        ("scale", True),
        ("nms_iou", 45),
        ("max_detections", 2.5),
        ("resize", "fit"),
        ("labels", 80),
        ("labels", {"cat": 0}),
        ("labels", [{"id": 1, "name": "cat"}]),
    ],
    ids=lambda value: f"{value!s:.20}",
)
def test_a_bad_value_names_its_flag_and_what_to_give(key, given):
    with pytest.raises(SamesightError, match=f"^--{key.replace('_', '-')} is .*: (give|choose from) "):
        parse_settings({key: given})


def test_an_unknown_key_names_its_file_and_the_real_keys():
    with pytest.raises(SamesightError, match=r"m\.toml: unknown key 'imgsz'\. The keys are size, resize"):
        parse_settings({"imgsz": 640}, "m.toml")


def test_one_key_in_two_spellings_is_refused():
    with pytest.raises(SamesightError, match=r"m\.toml: max_size is given twice"):
        parse_settings({"max-size": 1, "max_size": 2}, "m.toml")
