"""Frames of a video, chosen for variety and kept as image files, so that they serve wherever images do.

A long video with few key frames, or one of unknown length, also offers its first frames.
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from samesight.base.arrays import Array
from samesight.base.cache import drafted, folder_for, locked
from samesight.base.errors import SamesightError, explained, require
from samesight.base.reading import absolute, stamp

VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts"})
FRAMES = 32
MAX_DECODED = 1500
"""A video of more frames is sampled at its key frames."""
MAX_FRAME_PIXELS = 8192 * 4320
# Raise it whenever the same video would give other frames.
_RECIPE = 1
# No playlist, which could name other files or URLs.
_CONTAINERS = "mov,matroska,avi,mpeg,mpegts,mpegvideo"
_SEEKS = 4 * FRAMES
_GRID, _CELL = 16, 4
# In gray values of a cell. Frames that differ by no more than a codec's error are one.
_ALIKE = 3
_PLANAR = ("yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p")
_LONGEST_STEM = 150
# By the signs of a display matrix's a, b, c and d.
_TURNS = {
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
}


class _Moment(NamedTuple):
    number: int
    """From 0."""
    milliseconds: int


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def frames_of(video: Path) -> list[Path]:
    """PNG files in the cache, in the order of time, each named for its frame and time."""
    folder = folder_for("frames", _RECIPE, str(absolute(video)), stamp(video))
    listing = folder / "frames.txt"
    with locked(folder):
        if not (listing.exists() and all(path.exists() for path in _listed(listing, video))):
            require("av", "video")
            with drafted(listing) as draft:
                with explained(f"cannot read the video {video}", "Replace it or leave it out."):
                    moments = _extract(video, draft.parent)
                draft.write_text("".join(f"{number} {time}\n" for number, time in moments))
        return _listed(listing, video)


def _listed(listing: Path, video: Path) -> list[Path]:
    moments = (_Moment(*map(int, line.split())) for line in listing.read_text().splitlines())
    return [listing.with_name(_name(video, moment)) for moment in moments]


def _name(video: Path, moment: _Moment) -> str:
    stem = video.stem.encode(errors="replace")[:_LONGEST_STEM].decode(errors="ignore")
    return f"{stem}_frame{moment.number:06}_at_{moment.milliseconds}ms.png"


def _extract(video: Path, folder: Path) -> list[_Moment]:
    """It decodes twice, and so never holds more than a frame."""
    seen: dict[_Moment, Array] = {}
    with _opened(video) as stream:
        is_long = _seconds(stream) * _rate(stream) > MAX_DECODED
    readers = []
    for reader in (_key_frames, _first_frames) if is_long else (_first_frames,):
        # A long video may have hardly any key frames.
        if len(seen) < FRAMES:
            readers.append(reader)
            seen |= {moment: _sketch(frame) for moment, frame in reader(video)}
    if not seen:
        raise SamesightError(f"{video} holds no frame. Replace it or leave it out.")
    moments = sorted(seen)
    chosen = sorted(moments[index] for index in _varied(np.array([seen[moment] for moment in moments])))
    wanted = set(chosen)
    for reader in readers:
        for moment, frame in reader(video):
            if moment in wanted:
                _upright(frame).save(folder / _name(video, moment), compress_level=1)
                wanted.remove(moment)
            if not wanted:
                return chosen
    raise SamesightError(f"{video} changed while it was read. Try again when it is whole.")


@contextmanager
def _opened(video: Path) -> Iterator[Any]:
    av = require("av", "video")
    # Given a name, FFmpeg would take what comes before a colon for a protocol.
    # Metadata need not be UTF-8. PyAV 19 has no such option.
    lenient: dict[str, Any] = (
        {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
    )
    with (
        video.open("rb") as file,
        av.open(file, container_options={"format_whitelist": _CONTAINERS}, **lenient) as container,
    ):
        stream = container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise SamesightError(f"{video} holds no video that PyAV can decode. Convert it or leave it out.")
        if stream.codec_context.width * stream.codec_context.height > MAX_FRAME_PIXELS:
            raise SamesightError(
                f"{video} is over the limit of {MAX_FRAME_PIXELS:,} pixels. Make it smaller."
            )
        stream.codec_context.options = {"max_pixels": str(2 * MAX_FRAME_PIXELS)}
        yield stream


def _rate(stream: Any) -> float:
    return float(stream.average_rate or stream.guessed_rate or 25)


def _seconds(stream: Any) -> float:
    """0 if the file does not say."""
    if stream.duration:
        return float(stream.duration * stream.time_base)
    # Matroska's own duration may be that of a longer sound track.
    if clock := stream.metadata.get("DURATION"):
        return sum(float(part) * 60.0**power for power, part in enumerate(clock.split(":")[::-1]))
    return float(stream.container.duration or 0) / 1e6


def _time(frame: Any, stream: Any) -> float:
    """Seconds since the stream's start."""
    return float((frame.pts - (stream.start_time or 0)) * stream.time_base)


def _ends_early(stream: Any, end: float) -> bool:
    """A stated length may be an estimate, or include a little more sound."""
    return end < 0.9 * _seconds(stream) - 0.25


def _damaged(video: Path, seconds: float) -> SamesightError:
    return SamesightError(
        f"{video} is damaged or cut off at about {seconds:.1f} s. Replace it or leave it out."
    )


def _first_frames(video: Path) -> Iterator[tuple[_Moment, Any]]:
    with _opened(video) as stream:
        count, time, end, rate = 0, 0.0, 0.0, _rate(stream)
        for count, frame in enumerate(islice(stream.container.decode(stream), MAX_DECODED), 1):
            # Some containers stamp frames in the order of decoding, or not at all.
            is_stamped = frame.pts is not None and stream.container.format.name != "avi"
            time = _time(frame, stream) if is_stamped else (count - 1) / rate
            if frame.is_corrupt:
                raise _damaged(video, time)
            shown = float((frame.duration or 0) * stream.time_base)
            end = max(end, max(time, 0 if frame.pts is None else frame.time) + max(shown, 1 / rate))
            yield _Moment(count - 1, max(round(time * 1000), 0)), frame
        if count < MAX_DECODED and _ends_early(stream, end):
            raise _damaged(video, end)


def _key_frames(video: Path) -> Iterator[tuple[_Moment, Any]]:
    """A frame's number comes from its time, since those before it are not read."""
    with _opened(video) as stream:
        container, seconds = stream.container, _seconds(stream)
        for step in range(_SEEKS):
            target = seconds * step / _SEEKS
            container.seek((stream.start_time or 0) + int(target / stream.time_base), stream=stream)
            frame = next(container.decode(stream), None)
            # A stream with no index has nothing to decode after its last key frame.
            if frame is None and container.format.name.startswith("mpeg"):
                return
            if frame is None or frame.is_corrupt:
                raise _damaged(video, target)
            time = max(_time(frame, stream), 0) if frame.pts is not None else target
            yield _Moment(round(time * _rate(stream)), round(time * 1000)), frame
        # Past the end of some files, a seek gives the last key frame that there is.
        rest = list(islice((x.pts for x in container.demux(stream) if x.pts is not None), MAX_DECODED))
        end = max([time, *(float(pts * stream.time_base) for pts in rest)])
        if len(rest) < MAX_DECODED and _ends_early(stream, end):
            raise _damaged(video, end)


def _sketch(frame: Any) -> Array:
    """Whole numbers from the decoder's own planes where it can, which are equal on every processor."""
    if frame.format.name in _PLANAR:
        planes = [
            np.frombuffer(plane, np.uint8, plane.height * plane.line_size).reshape(plane.height, -1)[
                :, : plane.width
            ]
            for plane in frame.planes
        ]
    else:
        planes = list(np.moveaxis(frame.to_ndarray(format="rgb24"), 2, 0))
    middles = 2 * np.arange(_GRID * _CELL) + 1
    samples = [
        plane[np.ix_(*(middles * side // (2 * len(middles)) for side in plane.shape))] for plane in planes
    ]
    cells = np.array(samples, np.int64).reshape(3, _GRID, _CELL, _GRID, _CELL).sum(axis=(2, 4)) // _CELL**2
    return np.asarray(cells.reshape(3, -1), np.int16)


def _varied(sketches: Array) -> list[int]:
    """Each next one is the least like any so far. Blank frames, as between scenes, count only if all are."""
    places = np.flatnonzero(np.ptp(sketches, axis=2).max(axis=1) > _ALIKE)
    places = places if len(places) else np.arange(len(sketches))
    cells = sketches[places].reshape(len(places), -1).astype(np.int64)
    chosen: list[int] = []
    nearest, place = np.full(len(places), np.iinfo(np.int64).max), 0
    while len(chosen) < FRAMES and nearest[place]:
        chosen.append(int(places[place]))
        gaps = np.abs(cells - cells[place])
        nearest = np.minimum(nearest, (gaps**2).sum(axis=1) * (gaps.max(axis=1) > _ALIKE))
        place = int(nearest.argmax())
    return chosen


def _upright(frame: Any) -> Image.Image:
    """As a player shows it. Phones store a portrait video on its side."""
    image = Image.fromarray(frame.to_ndarray(format="rgb24"))
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return image
    a, b, _, c, d = struct.unpack_from("=5i", bytes(matrix))
    largest = max(map(abs, (a, b, c, d)), default=1) or 1
    turn = _TURNS.get((round(a / largest), round(b / largest), round(c / largest), round(d / largest)))
    return image if turn is None else image.transpose(turn)
