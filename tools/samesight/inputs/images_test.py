import contextlib
import io
import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from samesight.base.errors import SamesightError
from samesight.inputs.images import find_images, load_image, open_image

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
GRAY = PIXELS[..., :1].repeat(3, axis=2)
KINDS = ("jpeg", "png", "bmp", "ppm", "webp", "tiff")


def encoded(kind, **options):
    buffer = io.BytesIO()
    Image.fromarray(PIXELS).save(buffer, kind, **options)
    return buffer.getvalue()


def png(width, height, depth, colour_type, rows=()):
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0),
        b"IDAT": zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in chunks.items()
    )


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("images") / "photo.png"

    def load(content):
        path.write_bytes(content)
        return load_image(path)

    return load


@pytest.mark.parametrize("kind", KINDS[1:])
def test_lossless_formats_give_their_pixels_whatever_the_name(load, kind):
    np.testing.assert_array_equal(load(encoded(kind, lossless=True)), PIXELS, strict=True)


@pytest.mark.parametrize(
    ("mode", "colour", "expected"),
    [
        ("RGB", (200, 40, 90), (200, 40, 90)),
        ("L", 77, (77, 77, 77)),
        ("CMYK", (255, 0, 55, 0), (0, 255, 200)),
    ],
)
def test_jpeg_modes(tmp_path, mode, colour, expected):
    Image.new(mode, (16, 8), colour).save(tmp_path / "a.jpg", quality=98)
    pixels = load_image(tmp_path / "a.jpg")
    assert pixels.shape == (8, 16, 3)
    assert np.abs(pixels - np.array(expected)).max() <= 2


@pytest.mark.parametrize("depth", [8, 16])
@pytest.mark.parametrize(
    ("colour_type", "channels", "expected"),
    [(0, [0], GRAY), (4, [0, 1], GRAY), (2, [0, 1, 2], PIXELS), (6, [0, 1, 2, 0], PIXELS)],
    ids=["gray", "gray-alpha", "rgb", "rgba"],
)
def test_png_loses_only_alpha_and_the_low_byte(load, depth, colour_type, channels, expected):
    samples = PIXELS[..., channels]
    if depth == 16:
        samples = (samples.astype(int) * 256 + 99).astype(">u2")
    np.testing.assert_array_equal(load(png(8, 6, depth, colour_type, samples)), expected, strict=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["a.png", "a.bmp"])
def test_a_palette_gives_its_colours_even_where_transparent(tmp_path, name):
    image = Image.frombytes("P", (2, 1), b"\1\0")
    image.putpalette([1, 2, 3, 40, 50, 60])
    image.save(tmp_path / name, transparency=b"\0\x80")
    assert load_image(tmp_path / name).tolist() == [[[40, 50, 60], [1, 2, 3]]]


@pytest.mark.parametrize(
    "content",
    [
        b"P5 3 1 255\n\0\x33\xff",
        b"P2\n# A comment\n3 1\n15\n0 3 15\n",
        b"P5 3 1 65535\n\0\0\x33\x33\xff\xff",
        b"P5 3 1 4095\n\0\0\x03\x33\x0f\xff",
    ],
    ids=["8-bit", "text", "16-bit", "12-bit"],
)
def test_pgm_is_scaled_by_its_own_maximum(load, content):
    assert load(content).tolist() == [[[0] * 3, [51] * 3, [255] * 3]]


@pytest.mark.parametrize("kind", ["jpeg", "png", "webp"])
@pytest.mark.parametrize(
    ("orientation", "upright"),
    list(
        enumerate(
            [
                lambda x: x,
                np.fliplr,
                lambda x: np.rot90(x, 2),
                np.flipud,
                lambda x: x.swapaxes(0, 1),
                lambda x: np.rot90(x, -1),
                lambda x: np.rot90(x, 2).swapaxes(0, 1),
                np.rot90,
            ],
            1,
        )
    ),
)
def test_exif_orientation_is_applied(load, kind, orientation, upright):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = load(encoded(kind, lossless=True))
    np.testing.assert_array_equal(load(encoded(kind, lossless=True, exif=exif)), upright(stored))


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("kind", ["jpeg", "png", "webp"])
@pytest.mark.parametrize("exif", [b"Exif\0\0nonsense", b"Exif\0\0II*\0\xff\xff\0\0", b"Exif\0\0II*\0"])
def test_damaged_exif_does_not_cost_the_image(load, kind, exif):
    np.testing.assert_array_equal(
        load(encoded(kind, lossless=True, exif=exif)), load(encoded(kind, lossless=True))
    )


@pytest.mark.parametrize("kind", KINDS)
def test_a_truncated_file_is_refused_and_not_padded(load, kind):
    with pytest.raises(SamesightError, match=r"photo\.png.*leave it out"):
        load(encoded(kind)[:-40])


@pytest.mark.parametrize(
    "content", [b"", b"<html>404</html>", b"\0\0\0\x18ftypheic"], ids=["empty", "html", "heic"]
)
def test_other_files_are_told_the_formats(load, content):
    with pytest.raises(SamesightError, match=r"photo\.png is not a JPEG, PNG, BMP, PGM, .* image"):
        load(content)


@pytest.mark.parametrize("side", [12_300, 100_000])
def test_a_huge_image_is_refused_from_its_header(load, side):
    with pytest.raises(SamesightError, match="over the limit of 150,000,000 pixels"):
        load(png(side, side, 8, 2))


@given(st.sampled_from(KINDS), st.integers(0, 150), st.binary(min_size=1, max_size=1))
def test_a_changed_byte_gives_rgb_or_our_error(load, kind, position, byte):
    content = encoded(kind)
    with contextlib.suppress(SamesightError):
        pixels = load(content[:position] + byte + content[position + 1 :])
        assert (pixels.dtype, pixels.shape[2:]) == (np.uint8, (3,))


@pytest.fixture
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = "000123.jpg Cat.PNG notes.txt ._Cat.PNG .cache/x.png deep/dog.webp set[1]/owl.bmp"
    for name in [*(f"photos/{name}" for name in names.split()), "left/a.png", "right/a.png", "text/a.txt"]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


@pytest.mark.parametrize(
    ("sources", "ids"),
    [
        ("photos", [123, "Cat", "dog", "owl"]),
        (Path("photos/Cat.PNG"), ["Cat"]),
        ("photos/*.*", [123, "Cat"]),
        ("**/*.webp", ["dog"]),
        ("photos/set[1]", ["owl"]),
        (["photos/deep", "./photos/deep/../deep/dog.webp"], ["dog"]),
        (["left", "right", "photos/deep"], ["*/left/a.png", "*/right/a.png", "dog"]),
    ],
)
def test_files_folders_and_globs(tree, sources, ids):
    found = find_images(sources)
    assert list(found) == ids
    assert all(path.is_file() for path in found.values())


def test_linked_folders_are_read_once_and_no_kind_of_photograph_is_passed_over(tree):
    links = {"cam": "../../left", "loop": ".", "up": "../..", "a_twin": "real", "self": "self"}
    Path("photos/deep/real").mkdir()
    for name in ("real/b.TIF", "c.avif", "d.heic", "e.gif"):
        Path("photos/deep", name).touch()
    for name, target in links.items():
        Path("photos/deep", name).symlink_to(target)
    found = [str(path.relative_to("photos/deep")) for path in find_images("photos/deep").values()]
    assert found == ["c.avif", "cam/a.png", "d.heic", "dog.webp", "e.gif", "real/b.TIF"]


@pytest.mark.parametrize("kind", ["gif", "avif", "jpeg2000"])
def test_rarer_formats_are_read(tmp_path, kind):
    Image.new("RGB", (16, 8), (200, 40, 90)).save(tmp_path / "a", kind)
    np.testing.assert_allclose(load_image(tmp_path / "a"), np.full((8, 16, 3), (200, 40, 90)), atol=3)


def test_a_tiff_whose_range_is_unknown_is_refused(tmp_path):
    path = tmp_path / "a.tif"
    for samples, message in (
        (np.float32([[0.5]]), "float"),
        (np.int32([[9]]), "32-bit"),
        (np.uint16([[999]]), "10 bits"),
    ):
        Image.fromarray(samples).save(path)
        with pytest.raises(SamesightError, match=message):
            open_image(path, None)
    # Pillow writes no colour of 16 bits, so two pixels of 8 become one.
    for high, is_dark in ((15, True), (200, False)):
        Image.new("RGB", (2, 1), (high,) * 3).save(path)
        one_wide = path.read_bytes().replace(
            struct.pack("<HHII", 256, 4, 1, 2), struct.pack("<HHII", 256, 4, 1, 1)
        )
        path.write_bytes(one_wide.replace(struct.pack("<3H", 8, 8, 8), struct.pack("<3H", 16, 16, 16)))
        with pytest.raises(SamesightError, match="16-bit colour") if is_dark else contextlib.nullcontext():
            assert open_image(path, None).getpixel((0, 0)) == (high,) * 3


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        (["photos", "absent.jpg"], "absent.jpg matches no file"),
        ("photos/*.gif", "matches no file"),
        ("text", "text holds no JPEG"),
        ([], "no images were given"),
        ("", "path is empty"),
    ],
)
def test_a_source_without_images_is_named(tree, sources, message):
    with pytest.raises(SamesightError, match=message):
        find_images(sources)


def test_a_subfolder_that_cannot_be_read_is_not_passed_over(tree, monkeypatch):
    def scandir(folder, real=os.scandir):
        if Path(folder).name in ("locked", "lost+found"):
            raise PermissionError(13, "Permission denied")
        return real(folder)

    monkeypatch.setattr(os, "scandir", scandir)
    Path("photos/lost+found").mkdir()
    assert find_images("photos")
    Path("photos/locked").mkdir()
    with pytest.raises(SamesightError, match=r"cannot read photos.locked: Permission denied"):
        find_images("photos")
