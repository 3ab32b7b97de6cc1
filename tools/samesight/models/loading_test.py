import pytest

from samesight.base.errors import SamesightError
from samesight.models.loading import load_converted, load_model
from testkit.toy_onnx import channel_means

IMAGENET = {"mean": "0.485,0.456,0.406", "std": "0.229,0.224,0.225"}


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("photo.jpg", "is not a model. Name a Hugging Face id or folder, .* a module:function, .* .onnx"),
        ("a/b/c", "is not a model"),
        ("", "is not a model"),
        ("best.pt", "holds weights, and loading a model from it would run its code"),
        ("absent.onnx", "as ONNX: No such file"),
        ("photos", "has no config.json"),
    ],
)
def test_what_is_no_model_is_named(tmp_path, monkeypatch, name, complaint):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photo.jpg").touch()
    (tmp_path / "photos").mkdir()
    with pytest.raises(SamesightError, match=f"{name}.* {complaint}"):
        load_model(name, None, None, {})


def test_flags_override_the_toml_file_which_overrides_the_model(tmp_path):
    model = channel_means(tmp_path / "m.onnx", stride=32, names=["a"], imgsz=[64, 64], task="detect")
    (tmp_path / "m.toml").write_text("size = 96\nnms_iou = 0.3")
    settings = load_model(model, None, tmp_path / "m.toml", {"nms_iou": "0.6"}).settings
    assert (settings.resize, settings.size, settings.nms_iou) == ("letterbox", (96, 96), 0.6)


@pytest.fixture
def port(tmp_path):
    """Loads a port, with this input, of a dynamic model with these settings."""

    def load(image, flags, changes=None, **metadata):
        original = load_model(channel_means(tmp_path / "original.onnx", **metadata), None, None, flags)
        return load_converted(
            channel_means(tmp_path / "port.onnx", image, **metadata), original, changes or {}
        )

    return load


def test_a_port_gets_the_originals_settings_except_where_told(port):
    settings = port(
        "float[1, 3, H, W]", IMAGENET | {"size": 32, "resize": "crop"}, {"channels": "bgr"}
    ).settings
    assert (settings.mean, settings.resize, settings.channels) == ((0.485, 0.456, 0.406), "crop", "bgr")


def test_a_port_that_takes_bytes_gets_plain_pixels(port):
    settings = port("uint8[1, H, W, 3]", IMAGENET).settings
    assert (settings.layout, settings.scale, settings.mean, settings.std) == ("nhwc", 1, (0,), (1,))


def test_a_port_that_repeats_the_originals_metadata_does_not_undo_a_flag(port):
    flags = {"size": 96, "labels": ["mine"]}
    settings = port(
        "float[1, 3, H, W]", flags, stride=32, names=["a"], imgsz=[64, 64], task="detect"
    ).settings
    assert (settings.size, settings.labels) == ((96, 96), {0: "mine"})


def test_a_port_of_a_fixed_size_says_how_to_give_both_sides_the_same_pixels(port):
    [note] = port("float[1, 3, 8, 16]", {}).notes
    assert "Add --size 16x8 --resize stretch" in note
    assert not port("float[1, 3, 8, 16]", {"size": "16x8", "resize": "stretch"}).notes


def test_where_only_the_resize_differs_the_size_is_not_blamed(port):
    [note] = port("float[1, 3, 8, 16]", {"size": "16x8", "resize": "letterbox"}, {"resize": "stretch"}).notes
    assert "resize differently: letterbox for" in note and "Add --resize stretch" in note
    assert "16x8" not in note
