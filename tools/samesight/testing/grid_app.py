"""`toy_onnx.grid_detector` as a user's program, for images of 64 by 64 pixels. Tests copy it, and may edit the copy."""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image

SHIFT = 0


def rows(path):
    scores = (
        np.asarray(Image.open(path).convert("RGB")).reshape(4, 16, 4, 16, 3).mean((1, 3, 4)).ravel() / 255
    )
    return [
        {
            "image_id": Path(path).name,
            "category_id": cell % 3,
            "bbox": [16 * (cell % 4) + 1 + score + SHIFT, 16 * (cell // 4) + 1 + score + SHIFT, 12, 12],
            "score": score,
        }
        for cell, score in enumerate(scores.tolist())
        if score >= 0.05
    ]


def lines(path):
    """As YOLO's text files have them."""
    return "".join(
        f"{row['category_id']} {(x + w / 2) / 64} {(y + h / 2) / 64} {w / 64} {h / 64} {row['score']}\n"
        for row in rows(path)
        for x, y, w, h in [row["bbox"]]
    )


def main(source, out=None):
    images = sorted(Path(source).iterdir()) if Path(source).is_dir() else [source]
    text = json.dumps([row for path in images for row in rows(path)], indent=1)
    print("[INFO] done")
    if out:
        Path(out).write_text(text)
    else:
        print(text)


if __name__ == "__main__":
    main(*sys.argv[1:])
