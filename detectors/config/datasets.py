"""The class names of the data sets that Detectron2 has built in, in the order of a model's outputs."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple


class Dataset(NamedTuple):
    pattern: str
    """Matches the name of each of its splits."""
    classes: tuple[str, ...]


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split(", "))


COCO, CITYSCAPES, VOC = "coco_2017_train", "cityscapes_fine_instance_seg_train", "voc_2007_trainval"
COCO_PEOPLE = "keypoints_coco_2017_train"
DATASETS = {
    COCO: Dataset(
        r"coco_201[47]_(train|val|val_100|minival|valminusminival|test|test-dev)",
        _names(
            "person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, fire hydrant, "
            "stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe, "
            "backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard, sports ball, kite, baseball bat, "
            "baseball glove, skateboard, surfboard, tennis racket, bottle, wine glass, cup, fork, knife, spoon, "
            "bowl, banana, apple, sandwich, orange, broccoli, carrot, hot dog, pizza, donut, cake, chair, couch, "
            "potted plant, bed, dining table, toilet, tv, laptop, mouse, remote, keyboard, cell phone, microwave, "
            "oven, toaster, sink, refrigerator, book, clock, vase, scissors, teddy bear, hair drier, toothbrush"
        ),
    ),
    COCO_PEOPLE: Dataset(r"keypoints_coco_201[47]_(train|val|val_100|minival|valminusminival)", ("person",)),
    CITYSCAPES: Dataset(
        r"cityscapes_fine_instance_seg_(train|val|test)",
        _names("person, rider, car, truck, bus, train, motorcycle, bicycle"),
    ),
    VOC: Dataset(
        r"voc_20(07|12)_(train|val|trainval|test)",
        _names(
            "aeroplane, bicycle, bird, boat, bottle, bus, car, cat, chair, cow, diningtable, dog, horse, "
            "motorbike, person, pottedplant, sheep, sofa, train, tvmonitor"
        ),
    ),
}


def class_names(splits: Sequence[Any], count: int) -> tuple[str, ...]:
    """Empty unless all the splits are of one data set that has `count` classes."""
    for pattern, classes in DATASETS.values():
        known = [isinstance(split, str) and re.fullmatch(pattern, split) for split in splits]
        if known and all(known) and len(classes) == count:
            return classes
    return ()
