"""The trained Mask R-CNN of the public data, and its photographs."""

import argparse
import pickle
import runpy
from pathlib import Path
from typing import NamedTuple

from samesight.plugin.testing import ImageId
from samesight.plugin.vision import find_images
from testkit.inputs import declared_folder


class Trained(NamedTuple):
    config: Path
    weights: Path
    images: dict[ImageId, Path]


def trained(public_data: Path, detr: Path, scratch: Path) -> Trained:
    """Its backbone is DETR's, which the public data's own program renames."""
    parts = runpy.run_path(str(public_data / "rcnn/make_checkpoint.py"))
    parts["backbone_weights"].__globals__["hf_hub_download"] = lambda _, name: detr / name
    weights = scratch / "model.pkl"
    arrays = parts["backbone_weights"]() | parts["head_weights"]()
    # Without an author, Detectron2 takes the names for Caffe2's.
    weights.write_bytes(pickle.dumps({"model": arrays, "__author__": "samesight"}))
    return Trained(public_data / "rcnn/config.yaml", weights, find_images(public_data / "data/coco"))


def add_public_data(parser: argparse.ArgumentParser) -> None:
    folder = declared_folder("public_data")
    parser.add_argument(
        "--public-data",
        type=Path,
        default=folder,
        required=not folder,
        help="the folder with data/ and rcnn/",
    )
