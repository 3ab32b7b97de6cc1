import gzip
import shutil
import sys
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem
from fsspec.implementations.memory import MemoryFileSystem

import samesight
from samesight.cli import main
from samesight.inputs.sources import find_anywhere
from samesight.tasks import store
from testkit.toy_images import write_many
from testkit.toy_onnx import grid_detector


@pytest.fixture
def bucket():
    filesystem = fsspec.filesystem("memory")
    yield filesystem
    filesystem.store.clear()
    filesystem.pseudo_dirs[:] = [""]


@pytest.fixture
def photos(tmp_path, bucket):
    folder = write_many(tmp_path / "photos", 12)
    for name in ("more/3.png", "more/a [1] b.PNG", ".hidden/77.png", "._5.png", "notes.txt"):
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copy(folder / "1.png", folder / name)
    for path in folder.rglob("*.*"):
        if path.is_file():
            bucket.pipe_file(f"/my set/{path.relative_to(folder)}", path.read_bytes())
    shutil.make_archive(tmp_path / "set", "zip", folder)
    return folder


@pytest.fixture
def model(tmp_path):
    return str(grid_detector(tmp_path / "model.onnx"))


@pytest.mark.parametrize(
    "url",
    ["memory://my set", "memory://my set/", "memory://my set/**", "file://{}/photos", "zip://::{}/set.zip"],
)
def test_a_url_gives_what_the_folder_does(tmp_path, model, photos, url):
    for name, images in (("here", photos), ("there", url.format(tmp_path))):
        samesight.run(model, images, on="onnxruntime", out=tmp_path / name)
    assert (tmp_path / "there").read_text() == (tmp_path / "here").read_text()


def test_a_file_a_glob_and_a_local_file_together(photos):
    found = find_anywhere(["memory://my set/more/a [1] b.PNG", "memory://my set/1*.png", photos / "2.png"])
    assert list(found) == ["a [1] b", 1, 10, 11, 2]
    assert found[10].path == "/my set/10.png"


def test_results_go_to_a_url_and_come_back_with_their_sidecar(tmp_path, model, photos, bucket):
    out = "memory://results/run.json.gz"
    assert main(["run", model, "memory://my set", "--on", "onnxruntime", "--out", out]) == 0
    assert bucket.ls("/results", detail=False) == ["/results/run.json.gz", "/results/run.json.meta"]
    assert gzip.decompress(bucket.cat("/results/run.json.gz")).startswith(b"[{")
    stored = samesight.load_results(out)
    assert (stored.name, stored.runner, len(stored.images)) == (out, "onnxruntime", 14)
    assert main(["compare", out, out]) == 0
    assert main(["check", model, str(photos), "--against", out]) == 0


def test_check_finds_a_cause_and_draws_remote_images(tmp_path, model, photos, capsys):
    page = tmp_path / "page.html"
    flags = ["--against", model, "--against-set", "std=2", "--on", "onnxruntime", "--html", str(page)]
    assert main(["check", model, "memory://my set", *flags]) == 1
    assert "--against-set std=1" in capsys.readouterr().out
    assert page.read_text("utf-8").count("data:image/jpeg") >= 14


def test_a_failed_upload_leaves_the_old_results(model, photos, tmp_path, monkeypatch):
    def put_half(self, source, target):
        self.pipe_file(target, b"[{")
        raise OSError(28, "No space left on device")

    old = tmp_path / "results/run.json"
    old.parent.mkdir()
    old.write_text("[]")
    monkeypatch.setattr(LocalFileSystem, "put_file", put_half)
    with pytest.raises(samesight.SamesightError, match=r"cannot write file://.*run.*No space"):
        samesight.run(model, photos, on="onnxruntime", out=f"file://{old}")
    assert {path: path.read_text() for path in old.parent.iterdir()} == {old: "[]"}


def test_an_object_store_gets_no_folder_and_a_name_is_no_pattern(model, photos, bucket, monkeypatch):
    monkeypatch.setattr(
        bucket, "put_file", lambda source, target: bucket.pipe_file(target, Path(source).read_bytes())
    )
    monkeypatch.setattr(bucket, "makedirs", lambda *_, **__: pytest.fail("s3fs would make the bucket"))
    written = samesight.run(model, photos, on="onnxruntime", out="memory://results/r[1].json")
    assert bucket.find("/results") == ["/results/r[1].json", "/results/r[1].json.meta"]
    assert store.load_results("memory://results/r[1].json").by_image.keys() == written.by_image.keys()


class SignedFiles(MemoryFileSystem):
    """Like fsspec's HTTP, it takes the whole URL for a path, and quotes it in its errors."""

    protocol, store, pseudo_dirs = "https", {}, [""]

    @classmethod
    def _strip_protocol(cls, path):
        return path


@pytest.fixture
def signed(monkeypatch):
    monkeypatch.setitem(sys.modules["fsspec.registry"]._registry, "https", SignedFiles)
    yield SignedFiles()
    SignedFiles.store.clear()


def test_a_signature_is_sent_and_never_stored_or_shown(model, photos, signed, tmp_path, capsys):
    image, out = (f"https://me:hunter2@example.test/{name}?Signature=hunter2" for name in ("1.png", "r.json"))
    signed.pipe_file(image, (photos / "1.png").read_bytes())
    samesight.run(model, image, on="onnxruntime", out=out)
    assert set(signed.store) == {image, out, out.replace(".json", ".json.meta")}
    assert not any(b"hunter2" in file.getvalue() for file in signed.store.values())
    loaded = store.load_results(out)
    assert (loaded.name, loaded.images[1].path) == (
        "https://example.test/r.json",
        "https://example.test/1.png",
    )
    report = tmp_path / "report.json"
    assert main(["compare", out, out, "--json", str(report)]) != 2
    assert main(["compare", out.replace("r.json", "absent.json"), out]) == 2
    assert "hunter2" not in report.read_text() + "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "m.onnx", "memory://absent"], "memory://absent matches no image"),
        (["run", "m.onnx", "nowhere://photos"], "cannot open nowhere://photos"),
        (["run", "m.onnx", ".", "--out", "nowhere://out.json"], "cannot open nowhere://out.json"),
        (["check", "m.onnx", ".", "--html", "memory://page.html"], "--html memory://page.html is a URL"),
        (["bench", "m.onnx", "memory://my set"], "only run and check take"),
        (["compare", "memory://absent.json", "b.json"], "cannot read memory://absent.json"),
        (["compare", "memory://my set/notes.txt", "b.json"], "memory://my set/notes.txt is not JSON"),
    ],
)
def test_errors_name_the_url(photos, capsys, arguments, words):
    assert main(arguments) == 2
    assert words in capsys.readouterr().err


def test_a_remote_file_is_held_to_the_limit(photos, monkeypatch):
    monkeypatch.setattr(store, "MAX_RESULTS_BYTES", 10)
    with pytest.raises(samesight.SamesightError, match="over the limit"):
        samesight.load_results("memory://my set/notes.txt")
