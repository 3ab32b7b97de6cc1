"""Compare what samesight reads from published models with what their makers' own code does.

    bazel run //tools/samesight:makers_parity --repo_env=SAMESIGHT_PUBLIC_DATA=FOLDER -- --makers FOLDER

docs/decoders.md says what the folder of --makers holds.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import samesight
from samesight.base.arrays import Array
from samesight.benchmarks.apart import run_with_peers
from samesight.benchmarks.published.average_precision import average_precision
from samesight.core.ids import ImageId
from samesight.core.results import Results
from samesight.core.words import table
from samesight.tasks.detections.result import Detections
from testkit.inputs import declared_folder

# Makers cut their lists at other lengths and scores, so those under this are left to the AP.
_COMPARED_FROM = 0.3
_SAME_PIXELS, _SAME_SCORE, _LEAST_SHARE, _MOST_POINTS = 1.5, 0.01, 0.98, 1.0


class Parity(NamedTuple):
    theirs: int
    ours: int
    alike: int
    """Of theirs, those that we have too."""
    pixels: float
    """The median of their worst edges and points."""

    @property
    def holds(self) -> bool:
        return self.alike >= _LEAST_SHARE * max(self.theirs, self.ours) > 0


def measure(theirs: Mapping[ImageId, Array], results: Results) -> Parity:
    counts, errors = np.zeros(2, int), []
    for key, rows in theirs.items():
        found, rows = results.by_image[key], rows[rows[:, 4] >= _COMPARED_FROM]
        assert isinstance(found, Detections)
        points = [] if found.keypoints is None else [*found.keypoints[..., :2].transpose(1, 0, 2)]
        ours = np.column_stack([found.boxes, found.scores, found.classes, *points])
        counts += len(rows), np.sum(found.scores >= _COMPARED_FROM)
        for row in rows:
            apart = np.abs(ours - row)
            alike = apart[(apart[:, 4] <= _SAME_SCORE) & (apart[:, 5] == 0)]
            errors.append(np.delete(alike, [4, 5], axis=1).max(axis=1).min(initial=np.inf))
    return Parity(
        int(counts[0]),
        int(counts[1]),
        sum(error <= _SAME_PIXELS for error in errors),
        float(np.median(errors)),
    )


def _precisions(zoo: Path, theirs: Mapping[ImageId, Array], ours: Results) -> list[float]:
    labels = json.loads((zoo / "photos.json").read_text())["annotations"]
    known = {label for rows in theirs.values() for label in rows[:, 5].tolist()}
    images: dict[ImageId, Any] = {key: {"objects": []} for key in theirs}
    for each in labels:
        if len(known) > 1 or each["category_id"] in known:
            images[each["image_id"]]["objects"].append(each | {"label": each["category_id"]})
    peer = Results(by_image={key: Detections(x[:, :4], x[:, 4], x[:, 5]) for key, x in theirs.items()})
    return [100 * average_precision(images, {}, side)(np.ones(len(images))) for side in (peer, ours)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--public-data", type=Path, default=declared_folder("public_data"))
    parser.add_argument("--makers", type=Path, required=True, help="the folder with their repositories")
    options = parser.parse_args()
    if not options.public_data:
        parser.error("name the folder with zoo/ in --public-data")
    zoo, by_model = options.public_data.absolute() / "zoo", dict[str, dict[ImageId, Array]]()
    with tempfile.TemporaryDirectory() as folder:
        run_with_peers("makers_parity_child.py", Path(folder), zoo, options.makers.absolute())
        for name, rows in np.load(Path(folder, "theirs.npz")).items():
            by_model.setdefault(name.partition("|")[0], {})[int(name.partition("|")[2])] = rows
    lines, holds = [["model", "theirs", "ours", "alike", "median error", "their AP", "our AP"]], True
    for name, theirs in by_model.items():
        settings: dict[str, Any] = {"decoder": "yolox"} if "yolox" in name else {}
        on = "onnxruntime" if ".onnx" in name else None
        ours = samesight.run(
            zoo / name.split()[0], zoo / "photos", on=on, device="cpu", threads=1, **settings
        )
        parity = measure(theirs, ours)
        # The photographs' faces have no labels.
        figures = [] if name.startswith(("ultraface", "yunet")) else _precisions(zoo, theirs, ours)
        holds &= (parity.holds or "warp" in name) and bool(np.ptp(figures or [0]) <= _MOST_POINTS)
        shown = [f"{figure:.2f}" for figure in figures] or ["", ""]
        lines.append([name.partition("/")[2], *map(str, parity[:3]), f"{parity.pixels:.3f} px", *shown])
    print(table(lines))
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
