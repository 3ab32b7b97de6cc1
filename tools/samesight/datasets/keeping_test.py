import os
import shutil
import sys
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile

import onnx
import pytest

import samesight
from samesight.base.cache import cache_root
from samesight.cli import main
from samesight.runners.onnx_runtime import OnnxRuntime
from samesight.sides import identity
from testkit.toy_images import blotches, write_many
from testkit.toy_onnx import grid_detector

COUNT = 30
PREPROCESSING = """
import os
import numpy as np

def prepare(pixels):
    gain = 1
    # Only one image has this corner, so running a few others again would not show a change.
    if tuple(pixels[0, 0]) == (1, 2, 3):
        gain = {}
    return pixels.repeat(4, 0).repeat(3, 1)[:64, :64] / 255 * gain
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMESIGHT_CACHE", str(tmp_path / "cache"))
    (tmp_path / "checkout").mkdir()
    monkeypatch.chdir(tmp_path / "checkout")
    write_many(Path("photos"), COUNT)
    grid_detector(Path("model.onnx"))
    grid_detector(Path("port.onnx"))


@pytest.fixture
def runs(monkeypatch):
    """How often each file has been run."""
    counts, real = Counter(), OnnxRuntime.run

    def run(self, inputs):
        counts[self.graph.path.name] += 1
        return real(self, inputs)

    monkeypatch.setattr(OnnxRuntime, "run", run)
    return counts


def check(images="photos", **options):
    return samesight.check("model.onnx", images, **{"against": "port.onnx", "threads": 1, **options})


def kept(verdict):
    """For how many images the summary says so."""
    lines = [line for line in str(verdict).splitlines() if "kept from an earlier check" in line]
    return int(lines[0].split()[4]) if lines else 0


def evidence(verdict):
    return verdict.status, verdict.reasons, verdict.noise, verdict.measures, dict(verdict.findings)


@pytest.mark.parametrize("shift", [0, 2])
def test_a_repeated_check_gives_the_same_verdict_and_hardly_runs_the_reference(runs, shift):
    first = check()
    assert (kept(first), first.speedup is None, runs["model.onnx"] >= COUNT) == (0, False, True)
    grid_detector(Path("port.onnx"), shift=shift)
    runs.clear()
    again = check(causes=False)
    assert runs["model.onnx"] <= (12 if shift else 5)
    assert (kept(again), again.speedup, again.same) == (COUNT, None, not shift)
    fresh = check(causes=False, fresh=True)
    assert kept(fresh) == 0
    assert (evidence(again), again.reference.images) == (evidence(fresh), fresh.reference.images)


def test_the_reference_s_noise_is_kept(runs, monkeypatch):
    monkeypatch.setattr("samesight.diagnosis.probing.FLOOR", -1)
    first = check(on="onnxruntime:fp16")
    runs.clear()
    again = check(on="onnxruntime:fp16")
    assert first.noise.measured
    assert evidence(again) == evidence(first)
    assert runs["model.onnx"] <= 5


def test_it_goes_by_content_so_another_checkout_finds_it_and_only_other_images_are_run(monkeypatch):
    check()
    monkeypatch.chdir(shutil.copytree(".", "../Zoë's copy"))
    Path("photos/3.png").rename("photos/renamed.png")
    before = Path("photos/4.png").stat()
    blotches(24, 16, seed=999).save("photos/4.png")
    os.utime("photos/4.png", ns=(before.st_atime_ns, before.st_mtime_ns))
    verdict = check()
    assert (kept(verdict), verdict.same) == (COUNT - 1, True)
    assert verdict.reference.images["renamed"].path == str(Path("photos/renamed.png").absolute())
    # A check of some images drops none of the others.
    blotches(24, 16, seed=998).save("new.png")
    assert kept(check(["new.png", "photos/1.png"])) == 1
    assert kept(check()) == COUNT


def test_a_port_that_is_recorded_results_gets_the_kept_reference_too():
    samesight.run("port.onnx", "photos", on="onnxruntime", out="port.json")
    assert [kept(check(against="port.json")) for _ in range(2)] == [0, COUNT]


def test_another_model_in_the_same_file_is_not_taken_for_the_old_one():
    assert check().same
    before = Path("model.onnx").stat()
    grid_detector(Path("model.onnx"), shift=2)
    os.utime("model.onnx", ns=(before.st_atime_ns, before.st_mtime_ns))
    verdict = check(causes=False)
    assert (kept(verdict), verdict.status) == (0, "different")


def test_a_change_in_external_data_counts_even_if_no_result_shows_it():
    model = onnx.load("model.onnx")
    for tensor in model.graph.initializer[:1]:
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name))
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    assert [kept(check()) for _ in range(2)] == [0, COUNT]
    Path("weights").write_bytes(Path("weights").read_bytes() + b"\0")
    assert kept(check()) == 0


@pytest.mark.parametrize("other", [{"max_detections": 299}, {"threads": 2}, {"decoder": "tensors"}])
def test_other_settings_have_results_of_their_own(other):
    assert [kept(check(**each)) for each in ({}, other, {})] == [0, 0, COUNT]


def test_another_version_of_a_library_or_an_edit_in_one_runs_it_again(tmp_path, monkeypatch):
    library = tmp_path / "site-packages"
    library.mkdir()
    (library / "kernels.py").write_text("GAIN = 1")
    monkeypatch.syspath_prepend(library)
    monkeypatch.setitem(sys.modules, "kernels", SimpleNamespace(__file__=str(library / "kernels.py")))
    # What this process has loaded may be older than the file.
    assert [kept(check()) for _ in range(2)] == [0, 0]
    monkeypatch.setattr(identity.psutil.Process, "create_time", lambda _: time.time() + 1)
    assert [kept(check()) for _ in range(2)] == [0, COUNT]
    (library / "kernels.py").write_text("GAIN = 1")
    assert kept(check()) == COUNT
    (library / "kernels.py").write_text("GAIN = 2")
    assert [kept(check()) for _ in range(2)] == [0, COUNT]
    (library / "cudnn-9.1.dist-info").mkdir()
    assert kept(check()) == 0


def test_a_change_that_no_file_shows_is_found_by_running_an_image(monkeypatch):
    check()
    real = OnnxRuntime.infer

    def infer(*arguments):
        outputs = real(*arguments)
        return outputs | {"scores": outputs["scores"] * (1 - 2**-23)}

    monkeypatch.setattr(OnnxRuntime, "infer", infer)
    assert [kept(check()) for _ in range(2)] == [0, COUNT]


@pytest.mark.parametrize(
    ("gain", "change"),
    [
        ("1.0", lambda _: Path("own.py").write_text(PREPROCESSING.format("0.5"))),
        ("float(os.environ.get('GAIN', 1))", lambda monkeypatch: monkeypatch.setenv("GAIN", "0.5")),
        ("float(np.loadtxt('gain.txt'))", lambda _: Path("gain.txt").write_text("0.5")),
        ("__import__('helper').GAIN", lambda _: Path("helper.py").write_text("GAIN = 0.50")),
    ],
    ids=["code", "variable", "data", "late import"],
)
def test_what_the_user_s_code_reads_for_one_image_counts(monkeypatch, gain, change):
    rare = blotches(24, 16, seed=5)
    rare.putpixel((0, 0), (1, 2, 3))
    rare.save("photos/5.png")
    Path("own.py").write_text(PREPROCESSING.format(gain))
    Path("gain.txt").write_text("1.0")
    Path("helper.py").write_text("GAIN = 1")
    monkeypatch.syspath_prepend(Path.cwd())

    def as_a_new_process():
        for name in ("own", "helper"):
            sys.modules.pop(name, None)
        return check(preprocess="own.py:prepare", causes=False)

    os.utime("own.py", (0, 1000.1))
    first, again = as_a_new_process(), as_a_new_process()
    before = Path("own.py").read_text()
    change(monkeypatch)
    if Path("own.py").read_text() != before:
        os.utime("own.py", (0, 1000.9))
    changed = as_a_new_process()
    assert [kept(verdict) for verdict in (first, again, changed)] == [0, COUNT, 0]
    assert changed.reference.by_image[5].scores.max() == pytest.approx(
        first.reference.by_image[5].scores.max() / 2
    )


def test_what_cannot_be_known_is_always_run():
    def prepare(pixels):
        return pixels.repeat(4, 0).repeat(3, 1)[:64, :64] / 255

    for options in ({"preprocess": prepare}, {"images": f"file://{Path.cwd()}/photos"}):
        assert [kept(check(**options)) for _ in range(2)] == [0, 0]


def test_an_image_that_changes_while_it_is_checked_is_not_kept_under_its_old_digest(monkeypatch):
    real, original = OnnxRuntime.run, Path("photos/9.png").read_bytes()

    def run(self, inputs):
        if self.graph.path.name == "port.onnx":
            blotches(24, 16, seed=999).save("next.png")
            Path("next.png").replace("photos/9.png")
        return real(self, inputs)

    with monkeypatch.context() as patched:
        patched.setattr("samesight.datasets.crews._LONGEST_TURN", 2)
        patched.setattr(OnnxRuntime, "run", run)
        check()
    Path("photos/9.png").write_bytes(original)
    verdict = check()
    assert (kept(verdict), verdict.counts["differs"]) == (0, 0)


def flip_a_bit_of_a_result(path):
    """The smallest, since damage to the largest, which is run again as a test, makes all of them run."""
    with ZipFile(path) as archive:
        entry = min((x for x in archive.infolist() if "/results/" in x.filename), key=lambda x: x.file_size)
    content = bytearray(path.read_bytes())
    content[entry.header_offset + entry.file_size] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("damage", "left"),
    [(flip_a_bit_of_a_result, COUNT - 1), (lambda path: os.truncate(path, 5000), 0)],
)
def test_what_is_damaged_is_run_again(damage, left):
    first = check()
    damage(*cache_root().glob("results/*/results.zip"))
    again = check()
    assert (kept(again), evidence(again)) == (left, evidence(first))
    assert kept(check()) == COUNT


def test_one_reference_takes_only_a_part_of_the_cache(monkeypatch):
    monkeypatch.setenv("SAMESIGHT_CACHE_LIMIT", "80KB")
    check()
    assert 0 < kept(check()) < COUNT


def test_a_cache_that_cannot_be_written_does_not_stop_a_check(monkeypatch):
    monkeypatch.setenv("SAMESIGHT_CACHE", "model.onnx/cache")
    assert check().same


def test_the_flag_runs_it_again(capsys):
    command = ["check", "model.onnx", "photos", "--against", "port.onnx", "--quiet"]
    for flags, is_kept in (([], False), ([], True), (["--fresh"], False)):
        assert main([*command, *flags]) == 0
        assert (f"results for {COUNT} of {COUNT} images were kept" in capsys.readouterr().out) == is_kept
