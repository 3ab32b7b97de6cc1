import errno
import gzip
import os
import random
import threading

import pytest

from samesight.base.errors import SamesightError
from samesight.base.files import MEGABYTE, check_writable, parse_json, read_bytes, read_text, write_files


@pytest.mark.parametrize(("name", "pack"), [("a.json", bytes), ("a.json.GZ", gzip.compress)])
def test_the_limit_is_on_the_unpacked_size(tmp_path, name, pack):
    path = tmp_path / name
    path.write_bytes(pack(b"x" * MEGABYTE))
    assert read_bytes(path, MEGABYTE) == b"x" * MEGABYTE
    path.write_bytes(pack(b"x" * (MEGABYTE + 1)))
    with pytest.raises(SamesightError, match=f"{name} is over the limit of 1 MB"):
        read_bytes(path, MEGABYTE)


def test_a_long_gzip_is_refused_early_only_if_it_is_too_large(tmp_path, monkeypatch):
    monkeypatch.setattr("samesight.base.files._UNPACKED_TO_FORESEE", MEGABYTE)
    path, packed = (
        tmp_path / "a.gz",
        gzip.compress(random.Random(0).randbytes(2 * MEGABYTE).hex().encode(), 1),
    )
    path.write_bytes(packed)
    assert len(read_bytes(path, 4 * MEGABYTE)) == 4 * MEGABYTE
    path.write_bytes(packed[:-99] + b"\xff" * 4)
    with pytest.raises(SamesightError, match="cannot read"):
        read_bytes(path, 8 * MEGABYTE)
    # Unpacking would meet the damage before the limit.
    path.write_bytes(packed + b"damage" * MEGABYTE)
    with pytest.raises(SamesightError, match="over the limit"):
        read_bytes(path, 5 * MEGABYTE)


@pytest.mark.parametrize("content", [b"plain text", gzip.compress(b"[1, 2, 3]" * 99)[:-12]])
def test_damaged_gzip_is_named(tmp_path, content):
    (tmp_path / "a.gz").write_bytes(content)
    with pytest.raises(SamesightError, match=r"cannot read .*a\.gz"):
        read_bytes(tmp_path / "a.gz", MEGABYTE)


def test_text_is_utf8_with_or_without_a_mark(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("café", "utf-8-sig")
    assert read_text(path, MEGABYTE) == "café"
    path.write_text("café au lait", "cp1252")
    with pytest.raises(SamesightError, match=r"a\.txt is not UTF-8 text \(byte 3\)"):
        read_text(path, MEGABYTE)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" \r\n", "is empty"),
        (b'[{"a": 1}', "at its end"),
        (b"[1,\n2,]", "line 2 .*trailing commas"),
        (b"[" * 100_000, "nested too deeply"),
        (gzip.compress(b"[]", mtime=0), r"end its name in \.gz"),
    ],
    ids=["empty", "cut", "comma", "deep", "gzipped"],
)
def test_bad_json_names_its_cause(tmp_path, content, message):
    with pytest.raises(SamesightError, match=rf"a\.json .*{message}"):
        parse_json(content, tmp_path / "a.json")


def test_folders_are_made_and_gz_is_packed(tmp_path):
    write_files({tmp_path / "new/a.txt": "é", tmp_path / "b.gz": "é"})
    assert (tmp_path / "new/a.txt").read_bytes() == b"\xc3\xa9"
    assert gzip.decompress((tmp_path / "b.gz").read_bytes()) == b"\xc3\xa9"


def test_a_disk_that_fills_at_the_second_file_leaves_both_as_they_were(tmp_path, monkeypatch):
    paths = [tmp_path / "first", tmp_path / "second"]
    write_files(dict.fromkeys(paths, "old"))
    synced = []

    def fsync(descriptor):
        synced.append(descriptor)
        if len(synced) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(SamesightError, match="second: No space left on device"):
        write_files(dict.fromkeys(paths, "new"))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"first": "old", "second": "old"}


@pytest.mark.posix
def test_a_link_and_its_target_s_mode_survive(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    write_files({link: "new"})
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (True, "new", 0o600)


@pytest.mark.posix
def test_a_pipe_is_written_in_place(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    received = []
    reader = threading.Thread(target=lambda: received.append(pipe.read_text()), daemon=True)
    reader.start()
    write_files({pipe: "text"})
    assert pipe.is_fifo()
    reader.join()
    assert received == ["text"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (".", "it is a folder"),
        ("file/a", "not a writable folder"),
        pytest.param("x" * 300, "too long", marks=pytest.mark.posix),
    ],
)
def test_a_bad_output_is_refused_beforehand(tmp_path, name, message):
    (tmp_path / "file").touch()
    with pytest.raises(SamesightError, match=message):
        check_writable(tmp_path / name)
