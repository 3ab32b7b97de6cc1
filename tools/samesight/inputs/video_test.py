import shutil
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from samesight.base.errors import SamesightError
from samesight.inputs import video
from samesight.inputs.images import find_images, load_image
from samesight.inputs.sources import find_anywhere, stamp_of


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMESIGHT_CACHE", str(tmp_path / ".cache"))


def scene(seed):
    return (
        np.random.default_rng(seed)
        .integers(40, 216, (3, 4, 1), np.uint8)
        .repeat(16, 0)
        .repeat(16, 1)
        .repeat(3, 2)
    )


def write(path, pictures, key_every=10, **options):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file, av.open(file, "w", options=options) as container:
        stream = container.add_stream("mpeg2video" if path.suffix == ".ts" else "mpeg4", rate=25)
        stream.width, stream.height, stream.bit_rate, stream.gop_size = 64, 48, 2_000_000, key_every
        stream.options = {"sc_threshold": "1000000000"}
        for number, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame.pts, frame.time_base = number, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def number_of(key):
    return int(key.split("_frame")[1][:6])


def shows(path, picture):
    return np.abs(load_image(path).astype(int) - picture).mean() < 4


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".ts"])
def test_each_scene_is_taken_once_however_short_and_says_where_it_is(tmp_path, suffix):
    seeds = [1] * 60 + [2] + [1] * 20 + [3] * 9
    found = find_images(write(tmp_path / f"a: b{suffix}", [scene(0) * 0] * 5 + list(map(scene, seeds))))
    assert sorted(seeds[number_of(key) - 5] for key in found) == [1, 2, 3]
    assert "a: b_frame000065_at_2600ms" in found
    assert all(shows(path, scene(seeds[number_of(key) - 5])) for key, path in found.items())


def test_one_video_gives_the_same_ids_and_files_anywhere(tmp_path, monkeypatch):
    clip = write(tmp_path / "a/clip.mp4", map(scene, range(50)))
    first = find_images(clip)
    stamps = list(map(stamp_of, first.values()))
    assert len(first) == video.FRAMES
    assert list(map(stamp_of, find_anywhere(clip.parent).values())) == stamps
    monkeypatch.setenv("SAMESIGHT_CACHE", str(tmp_path / ".other"))
    shutil.copytree(clip.parent, tmp_path / "b")
    second = find_images(tmp_path / "b")
    assert list(second) == list(first)
    assert all(second[key].read_bytes() == first[key].read_bytes() for key in first)
    assert "*/b/clip.mp4/clip_frame000000_at_0ms.png" in find_images(tmp_path)
    next(iter(second.values())).unlink()
    assert all(path.exists() for path in find_images(tmp_path / "b").values())
    write(clip, [scene(1)] * 3)
    assert len(find_images(clip)) == 1


def test_a_clip_among_photographs_counts_only_if_it_is_named(tmp_path):
    clip = write(tmp_path / "clip.mp4", [scene(1)])
    Image.fromarray(scene(2)).save(tmp_path / "photo.png")
    assert list(find_images(tmp_path)) == ["photo"]
    assert list(find_images([tmp_path, clip])) == ["photo", "clip_frame000000_at_0ms"]


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((0, 1, -1, 0), lambda x: np.rot90(x, -1)),
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda x: np.rot90(x, 2)),
        ((-1, 0, 0, 1), np.fliplr),
    ],
)
def test_the_display_matrix_is_honoured(tmp_path, matrix, shown):
    clip = write(tmp_path / "clip.mp4", [scene(1)])
    content = bytearray(clip.read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, a, b, 0, c, d)
    clip.write_bytes(content)
    [path] = find_images(clip).values()
    assert shows(path, shown(scene(1)))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".ts"])
def test_a_long_video_is_sampled_to_its_end_with_bounded_work(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(video, "MAX_DECODED", 100)
    sketched, sketch = [], video._sketch
    monkeypatch.setattr(video, "_sketch", lambda frame: sketched.append(1) or sketch(frame))
    found = find_images(write(tmp_path / f"clip{suffix}", map(scene, range(600))))
    assert len(found) == video.FRAMES
    assert len(sketched) <= 128
    assert max(map(number_of, found)) > 500
    assert all(shows(path, scene(number_of(key))) for key, path in found.items())


def test_a_long_video_with_few_key_frames_still_gives_many(tmp_path, monkeypatch):
    monkeypatch.setattr(video, "MAX_DECODED", 50)
    assert len(find_images(write(tmp_path / "clip.mp4", map(scene, range(120)), 500))) == video.FRAMES


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv"])
@pytest.mark.parametrize("most", [30, 1000])
@pytest.mark.parametrize("kept", [0, 0.02, 0.5])
def test_a_video_that_is_cut_off_is_refused(tmp_path, monkeypatch, name, most, kept):
    monkeypatch.setattr(video, "MAX_DECODED", most)
    clip = write(tmp_path / name, map(scene, range(400)))
    clip.write_bytes(clip.read_bytes()[: int(clip.stat().st_size * kept)])
    with pytest.raises(SamesightError, match=rf"{name}.*leave it out"):
        find_images(clip)


def test_a_list_of_other_files_is_no_video(tmp_path):
    write(tmp_path / "other.mp4", [scene(1)])
    (tmp_path / "clip.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(SamesightError, match="cannot read the video"):
        find_images(tmp_path / "clip.mp4")
