"""The size of a large set's HTML report, and the time that Chromium takes to open and to search it."""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from playwright.sync_api import Browser, sync_playwright

import samesight
from samesight.core.results import ImageInfo
from samesight.core.words import duration, table

_SIZE, _PHOTOGRAPHS = (640, 480), 200
# Two frames after the page says that it is whole, its first screen has been painted.
_PAINTED = """async () => {
  const frame = () => new Promise(requestAnimationFrame);
  while (!document.querySelector("main[data-ready]")) await frame();
  await frame(); await frame();
  return performance.now() / 1000;
}"""
_SEARCH = """async (text) => {
  const started = performance.now(), box = document.querySelector("[name=q]");
  box.value = text;
  box.dispatchEvent(new Event("input"));
  await new Promise(requestAnimationFrame);
  return (performance.now() - started) / 1000;
}"""


class Opened(NamedTuple):
    open_s: float
    search_s: float


def faulty_set(folder: Path, images: int, objects: int) -> samesight.Verdict:
    """Every detection differs. The photographs have as much grain as COCO's, and so take as many bytes."""
    random = np.random.default_rng(0)
    paths = [folder / f"{index}.bmp" for index in range(min(images, _PHOTOGRAPHS))]
    for path in paths:
        Image.fromarray(random.integers(0, 256, (90, 120, 3), np.uint8)).resize(_SIZE).save(path)
    infos = {
        key: ImageInfo(*_SIZE, str(paths[index % len(paths)])) for index, key in enumerate(names(images))
    }
    sides: list[dict[str | int, samesight.Detections]] = [{}, {}]
    for key in infos:
        corners, sizes = random.uniform(0, 380, (objects, 2)), random.uniform(40, 100, (objects, 2))
        boxes, classes = np.hstack([corners, corners + sizes]), random.permutation(80)[:objects]
        scores = random.uniform(0.85, 1, objects)
        sides[0][key] = samesight.Detections(boxes, scores, classes)
        sides[1][key] = samesight.Detections(boxes + random.normal(4, 1, boxes.shape), scores**3, classes)
    reference, candidate = (samesight.Results(by_image=x, images=infos, precision="fp32") for x in sides)
    return samesight.compare(reference, candidate, causes=False)


def names(images: int) -> list[str | int]:
    return [f"frame-{index:05}" for index in range(images)]


def opened(browser: Browser, path: Path, verdict: samesight.Verdict) -> Opened:
    """In a new tab. It checks that all the differences are listed, and that a search finds the last image's."""
    tab = browser.new_page()
    try:
        tab.goto(path.as_uri(), wait_until="domcontentloaded")
        open_s = tab.evaluate(_PAINTED)
        differences = {key: tally.total - tally.agree for key, tally in verdict.tallies.items()}
        last = verdict.worst_first()[-1]
        everything = tab.inner_text(".count")
        search_s = tab.evaluate(_SEARCH, last)
        for shown, count in (
            (everything, sum(differences.values())),
            (tab.inner_text(".count"), differences[last]),
        ):
            if not shown.startswith(f"Differences: {count:,}."):
                raise AssertionError(f"{count:,} differences are wanted, and the page says: {shown}")
        return Opened(open_s, search_s)
    finally:
        tab.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--objects", type=int, nargs="+", default=[7, 40], help="in each image, up to 80")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    rows = [["differences", "size", "writing", "opening", "a search"]]
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for objects in arguments.objects:
            verdict, path = faulty_set(Path(folder), arguments.images, objects), Path(folder, "report.html")
            started = time.perf_counter()
            samesight.write_reports(verdict, html=path)
            writing_s = time.perf_counter() - started
            runs = [opened(browser, path, verdict) for _ in range(arguments.runs)]
            times = map(duration, (writing_s, *map(statistics.median, zip(*runs, strict=True))))
            count = sum(tally.total - tally.agree for tally in verdict.tallies.values())
            rows.append([f"{count:,}", f"{path.stat().st_size / 1e6:.1f} MB", *times])
    print(table(rows))


if __name__ == "__main__":
    main()
