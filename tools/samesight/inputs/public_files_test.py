"""Files that other people's tools wrote."""

import gzip
import json

import numpy as np
import pytest
from PIL import Image

from samesight import load_image, load_labels, load_results
from samesight.inputs.images import find_images
from samesight.tasks.detections.masks import decode

COCO_ENDS = ("person", "toothbrush")
TISSUE = "toilet tissue, toilet paper, bathroom tissue"


@pytest.mark.parametrize(
    ("name", "count", "ids", "ends"),
    [
        (
            "ilsvrc12_synset_words.txt",
            1000,
            (0, 999),
            ("n01440764 tench, Tinca tinca", f"n15075141 {TISSUE}"),
        ),
        ("imagenet_background.txt", 1001, (0, 1000), ("background", TISSUE)),
        ("imagenet_id_map.json", 1000, (0, 999), ("tench, Tinca tinca", TISSUE)),
        ("imagenet_class_index.json", 1000, (0, 999), ("tench", "toilet_tissue")),
        ("coco_indexed_gaps.txt", 80, (0, 89), COCO_ENDS),
        ("coco_plain.txt", 90, (0, 89), COCO_ENDS),
        ("coco_placeholders.txt", 90, (0, 89), COCO_ENDS),
        ("ssd_coco_labels.txt", 91, (0, 90), ("unlabeled", "toothbrush")),
        ("mscoco_label_map.pbtxt", 80, (1, 90), COCO_ENDS),
        ("mscoco_label_map.yml", 80, (1, 90), COCO_ENDS),
        ("coco128.yaml", 80, (0, 79), COCO_ENDS),
    ],
)
def test_labels(public_data, name, count, ids, ends):
    labels = load_labels(public_data / "data/labels" / name)
    assert (len(labels), (min(labels), max(labels))) == (count, ids)
    assert (labels[ids[0]], labels[ids[1]]) == ends


def test_unused_ids_keep_the_later_ones_in_place(public_data):
    folder = public_data / "data/labels"
    gaps, plain = load_labels(folder / "coco_indexed_gaps.txt"), load_labels(folder / "coco_plain.txt")
    assert min(plain.keys() - gaps.keys()) == 11
    assert gaps == {key: name for key, name in plain.items() if name != "n/a"}
    assert load_labels(folder / "ilsvrc12_synset_words.txt")[103].startswith("n01873310 platypus")


@pytest.fixture
def pixels(public_data):
    return lambda name: load_image(public_data / "data/images" / name).astype(int)


@pytest.mark.parametrize(
    ("name", "reference", "within"),
    [
        *((name, "pal8", 1) for name in ("pal8", "pal8topdown", "pal8v5")),
        *((name, "rgb24", 0) for name in ("rgb24", "rgb32")),
        *((name, name, 1) for name in ("pal1", "pal4", "pal8w125", "rgb16-565")),
    ],
)
def test_bmp(pixels, name, reference, within):
    assert np.abs(pixels(f"bmp/{name}.bmp") - pixels(f"bmp/reference/{reference}.png")).max() <= within


@pytest.mark.parametrize(
    ("name", "reference"),
    [*((f"hopper_orientation_{n}", "hopper") for n in range(2, 9)), ("pil_sample_cmyk", "pil_sample_rgb")],
)
def test_rotated_and_cmyk_jpeg(pixels, name, reference):
    assert np.abs(pixels(f"jpeg/{name}.jpg") - pixels(f"jpeg/{reference}.jpg")).mean() < 5


def test_sizes(pixels, public_data):
    assert pixels("jpeg/hopper_gray.jpg").shape == (128, 128, 3)
    assert pixels("platypus.jpg").shape == (1463, 2197, 3)
    assert pixels("../caffe/mnist/0.pgm").shape == (28, 28, 3)
    suite = find_images(public_data / "data/images/png")
    assert [load_image(path).shape for path in suite.values()] == [(32, 32, 3)] * 9


def test_16_bit_gray_is_scaled_and_interlacing_undone(pixels, public_data):
    with Image.open(public_data / "data/images/png/basn0g16.png") as image:
        assert np.abs(pixels("png/basn0g16.png")[..., 0] - np.array(image) / 257).max() <= 1
    np.testing.assert_array_equal(pixels("png/basi2c08.png"), pixels("png/basn2c08.png"))


def test_coco_annotations_line_up_with_their_photographs(public_data):
    [path] = (public_data / "data").rglob("coco_instances.json")
    results = load_results(path)
    assert results.by_image.keys() == find_images(public_data / "data/coco").keys()
    assert sum(map(len, results.by_image.values())) == len(json.loads(path.read_bytes())["annotations"])
    assert sum(info.height > info.width for info in results.images.values()) == 8
    assert results.labels[90] == "toothbrush"


def test_detectron2_s_masks_lie_in_their_boxes(public_data):
    path = public_data / "rcnn/results/fp32.json.gz"
    found = load_results(path).by_image.values()
    assert sum(map(len, found)) == len(json.loads(gzip.decompress(path.read_bytes())))
    for each in found:
        points = np.argwhere(decode(each.masks[0]))[:, ::-1]
        assert (points.min(axis=0) >= each.boxes[0, :2] - 2).all()
        assert (points.max(axis=0) <= each.boxes[0, 2:] + 2).all()
