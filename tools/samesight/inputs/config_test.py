import pytest

from samesight.base.errors import SamesightError
from samesight.inputs.config import check_settings, overridden, read_config
from samesight.inputs.settings import Settings, Size, parse_settings


def settings(base=None, **changes):
    return overridden(base or Settings(), parse_settings(changes))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_toml_has_the_keys_of_the_flags(tmp_path, encoding, newline):
    path = tmp_path / "model.toml"
    text = 'size = "320x240"\ncrop-fraction = 0.875\nmean = [0.5, 0.25, 0]\nlabels = ["café"]\n'
    path.write_text(text, encoding, newline=newline)
    assert read_config(path) == {
        "size": Size(320, 240),
        "crop_fraction": 0.875,
        "mean": (0.5, 0.25, 0),
        "labels": {0: "café"},
    }


def test_a_file_of_labels_is_found_beside_the_toml_file(tmp_path):
    (tmp_path / "names.txt").write_text("cat\ndog\n")
    (tmp_path / "model.toml").write_text('labels = "names.txt"')
    assert read_config(tmp_path / "model.toml") == {"labels": {0: "cat", 1: "dog"}}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", " holds no settings"),
        ("resize = crop", r" is not valid TOML: .*line 1"),
        ("[input]\nsize = 3", ": unknown key 'input'"),
        ("size = [480, 640]", r": size is \[480, 640\]: give one number, or WIDTHxHEIGHT"),
    ],
)
def test_a_bad_toml_file_is_named(tmp_path, text, complaint):
    (tmp_path / "model.toml").write_text(text)
    with pytest.raises(SamesightError, match=r"model\.toml" + complaint):
        read_config(tmp_path / "model.toml")


def test_a_size_alone_stretches_unless_the_model_has_a_way_to_reach_it():
    by_short_side = settings(size=800, resize="short-side")
    assert settings(size=32).resize == "stretch"
    assert settings(by_short_side, size=400).resize == "short-side"
    assert settings(by_short_side, size="400x300").resize == "stretch"
    assert settings(settings(size=224, resize="crop"), size="64x32").resize == "crop"


def test_asking_for_a_stretch_undoes_the_models_crop():
    cropped = settings(size=224, resize="crop", crop_fraction=0.875)
    assert settings(cropped, resize="stretch").crop_fraction == 1
    assert settings(cropped, resize="stretch", crop_fraction=0.5).crop_fraction == 0.5


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"resize": "crop"}, "Add --size"),
        ({"std": "1,0,1"}, "--std must not be 0"),
        ({"channels": "gray", "mean": "1,1,1"}, "one mean and one std"),
        ({"mean": "123.7,116.3,103.5"}, "Add --scale 1"),
        ({"scale": 0.00392156862745098}, "Give --scale 255"),
    ],
)
def test_settings_that_cannot_be_meant_are_refused(changes, advice):
    with pytest.raises(SamesightError, match=advice):
        check_settings(settings(**changes))
