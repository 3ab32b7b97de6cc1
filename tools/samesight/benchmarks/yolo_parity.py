"""Compare what samesight reads from YOLO exports with Ultralytics' own predictions from the same files."""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy.ndimage import zoom
from scipy.optimize import linear_sum_assignment

import samesight
from samesight.base.arrays import Array
from samesight.benchmarks.apart import run_with_peers
from samesight.core.task import task_of
from samesight.core.words import table
from samesight.inputs.images import find_images
from samesight.inputs.photographs import photographs
from samesight.tasks.dense.result import DenseMap
from samesight.tasks.detections import masks
from samesight.tasks.detections.boxes import bounds
from samesight.tasks.detections.result import Detections

_IMAGES = 8
# Both sides run one file on the same pixels, so only float32's rounding of the boxes is left.
_BOX_PIXELS, _SCORE = 0.01, 1e-4
# Ultralytics enlarges a mask in two steps and samesight in one, which moves some of its border pixels,
# and can erase a mask that is only a speck of the image.
_MASK_IOU = 0.97
_SPECK = 0.001
_LEAST_DETECTIONS = 20
_WHOLE, _WHOLE_ERROR = ("classify", "semantic", "depth"), 0.001


class Parity(NamedTuple):
    theirs: int
    ours: int
    other_class: int
    box_pixels: float
    score: float
    mask_iou: float | None
    same_names: bool
    point_pixels: float

    @property
    def holds(self) -> bool:
        return (
            self.theirs == self.ours >= _LEAST_DETECTIONS
            and not self.other_class
            and max(self.box_pixels, self.point_pixels) <= _BOX_PIXELS
            and self.score <= _SCORE
            and (self.mask_iou is None or self.mask_iou >= _MASK_IOU)
            and self.same_names
        )


def _write_images(folder: Path) -> None:
    """As PNG, so that both sides decode the same pixels. Some are turned upright, and one must be enlarged."""
    (folder / "images").mkdir()
    (folder / "even").mkdir()
    for index, path in enumerate(list(find_images(photographs()).values())[:_IMAGES]):
        image = Image.fromarray(samesight.load_image(path))
        image = image.transpose(Image.Transpose.TRANSPOSE) if index % 2 else image
        (image if index else image.resize((151, 97))).save(folder / f"images/{index}.png")
        # Where a letterbox rounds a side, Ultralytics stretches a rotated box as if it were upright. It enlarges
        # a map of classes half a pixel off, but for by a whole factor.
        image.resize((256, 512) if index % 2 else (512, 256)).save(folder / f"even/{index}.png")


def _with_corners(rows: Array) -> Array:
    """Score and class after each box's bounds, which are the same however a rotated box is written."""
    return np.hstack([bounds(rows[:, :-2]), rows[:, -2:]])


def measure(export: Path, images: Path) -> Parity:
    """Beside the export lie the other side's predictions, as .npz, and its class names, as .json."""
    settings: dict[str, Any] = {"nms_iou": 1} if export.stem.endswith("unsuppressed") else {}
    results = samesight.run(export, images, on="onnxruntime", device="cpu", **settings)
    theirs: Any = np.load(export.with_suffix(".npz"))
    counts, errors, overlaps, moves = np.zeros(2, int), [], [], [0.0]
    for key, found in results.by_image.items():
        assert isinstance(found, Detections)
        ours, expected = np.column_stack([found.boxes, found.scores, found.classes]), theirs[f"{key}.boxes"]
        planes = [masks.decode(mask) for mask in found.masks or [] if isinstance(mask, dict)]
        ours, expected = _with_corners(ours), _with_corners(expected)
        differences = np.abs(ours[:, None] - expected[None])
        rows, columns = linear_sum_assignment(differences.sum(axis=2))
        # Ultralytics drops a detection whose mask is empty. samesight keeps it, as its box still counts.
        dropped = sum(plane.mean() < _SPECK for row, plane in enumerate(planes) if row not in rows)
        counts += len(expected), len(ours) - dropped
        errors += list(differences[rows, columns])
        if f"{key}.points" in theirs and len(expected):
            assert found.keypoints is not None
            moves.append(np.abs(found.keypoints[rows] - theirs[f"{key}.points"][columns]).max())
        if planes and len(expected):
            wanted = theirs[f"{key}.masks"]
            overlaps += [
                ((planes[row] & wanted[column]).sum(), (planes[row] | wanted[column]).sum())
                for row, column in zip(rows, columns, strict=True)
            ]
    worst = np.array(errors).reshape(-1, 6)
    names = json.loads(export.with_suffix(".json").read_text())
    return Parity(
        theirs=int(counts[0]),
        ours=int(counts[1]),
        other_class=int(np.count_nonzero(worst[:, 5])),
        box_pixels=worst[:, :4].max(initial=0),
        score=worst[:, 4].max(initial=0),
        mask_iou=np.divide(*np.sum(overlaps, axis=0)) if overlaps else None,
        same_names={str(label): name for label, name in results.labels.items()} == names,
        point_pixels=max(moves),
    )


def whole_output_error(export: Path, images: Path) -> float:
    """For classes, a map of classes or depth: the mean share by which an image's answer differs."""
    theirs: Any = np.load(export.with_suffix(".npz"))
    errors = []
    for key, found in samesight.run(export, images, on="onnxruntime", device="cpu").by_image.items():
        expected = theirs[f"{key}.whole"]
        if isinstance(found, samesight.SegmentationMap):
            errors.append(np.mean(found.classes != expected))
            continue
        ours = next(iter(task_of(found.kind).to_arrays(found)[0].values()))
        if isinstance(found, DenseMap):
            ours = zoom(found.values, np.divide(expected.shape, found.values.shape), order=1)
        errors.append(np.abs(ours - expected).sum() / expected.sum())
    return float(np.mean(errors))


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _write_images(folder)
        run_with_peers("yolo_parity_child.py", folder)
        found = {
            export.stem: measure(export, folder / ("even" if "obb" in export.stem else "images"))
            for export in sorted(folder.glob("*.onnx"))
            if export.stem not in _WHOLE
        }
        whole = {
            name: whole_output_error(
                folder / f"{name}.onnx", folder / "even" if name == "semantic" else folder / "images"
            )
            for name in _WHOLE
        }
    head = [
        "export",
        "theirs",
        "ours",
        "other class",
        "worst box",
        "worst point",
        "worst score",
        "mask IoU",
        "names",
        "",
    ]
    rows = [
        [
            name,
            *map(str, parity[:3]),
            *(f"{pixels:.4f} px" for pixels in (parity.box_pixels, parity.point_pixels)),
            f"{parity.score:.1e}",
            "" if parity.mask_iou is None else f"{parity.mask_iou:.4f}",
            "same" if parity.same_names else "differ",
            "ok" if parity.holds else "FAILED",
        ]
        for name, parity in found.items()
    ]
    print(table([head, *rows]))
    print(table([["export", "mean error"], *([name, f"{error:.3%}"] for name, error in whole.items())]))
    holds = all(parity.holds for parity in found.values()) and max(whole.values()) <= _WHOLE_ERROR
    return 0 if found and holds else 1


if __name__ == "__main__":
    sys.exit(main())
