import json
from dataclasses import replace

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import samesight
from samesight.base.errors import SamesightError
from samesight.benchmarks import faults
from samesight.cli import main
from samesight.core.class_ids import COCO_CATEGORY_IDS
from samesight.core.results import ImageInfo, Results
from samesight.tasks.classes.result import Classes
from samesight.tasks.detections.coco import to_coco
from samesight.tasks.detections.result import Detections
from samesight.tasks.store import save_results
from samesight.testing.scenes import detect

REFERENCE = detect(images=8, with_masks=True)
PORT = detect(images=8, with_masks=True, noise=30)
NAMES = ["person", "Traffic light", "motorcycle", "couch", "dog", "tv"]


def truth():
    """Another draw of the same objects, some of them crowds, and some outlined by polygons."""
    rows = to_coco(detect(images=8, with_masks=True, noise=60, nms=0.2).by_image)
    for number, row in enumerate(rows):
        x, y, width, height = row["bbox"]
        del row["score"]
        row |= {"id": number + 1, "iscrowd": int(number % 9 == 8), "area": 2 * width * height}
        if number % 2:
            row["segmentation"] = [[x, y, x + width, y + height, x, y + height]]
    return {
        "info": {},
        "images": [
            {"id": key, "file_name": f"scene_{key}.jpg", "width": image.width, "height": image.height}
            for key, image in REFERENCE.images.items()
        ],
        "categories": [{"id": label, "name": name} for label, name in enumerate(NAMES)],
        "annotations": rows,
    }


@pytest.fixture
def compare(tmp_path):
    def run(document, reference=REFERENCE, candidate=PORT, **options):
        (tmp_path / "truth.json").write_text(json.dumps(document))
        return samesight.compare(
            reference, candidate, annotations=tmp_path / "truth.json", causes=False, **options
        )

    return run


def as_pycocotools_says(results, kind):
    annotations = COCO()
    annotations.dataset = truth()
    annotations.createIndex()
    found = annotations.loadRes(to_coco(results.by_image))
    for row in found.anns.values() if kind == "segm" else ():
        row["area"] = coco_mask.area(row["segmentation"])
    evaluation = COCOeval(annotations, found, kind)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[:6].tolist()


@pytest.fixture(scope="module")
def port_ap():
    return pytest.approx(as_pycocotools_says(PORT, "bbox")[0])


def recategorised(ids, named=False):
    document = truth()
    document["categories"] = [{"id": id} for id in ids]
    for category, name in zip(document["categories"], NAMES if named else (), strict=False):
        category["name"] = name
    for row in document["annotations"]:
        row["category_id"] = ids[row["category_id"]]
    return document


def test_the_figures_are_those_of_one_plain_run_of_pycocotools(compare):
    accuracy = compare(truth()).accuracy
    for side, results in ((accuracy.reference, REFERENCE), (accuracy.candidate, PORT)):
        for figures, kind in ((side.boxes, "bbox"), (side.masks, "segm")):
            assert list(figures.values()) == pytest.approx(as_pycocotools_says(results, kind))
            assert 0.05 < figures["ap"] < 0.95
        assert side.lowest_score == min(found.scores.min() for found in results.by_image.values())
    assert (accuracy.images, accuracy.images_by, accuracy.classes_by) == (8, "id", "id")


def test_the_measured_loss_stands_beside_the_estimate_and_decides(compare):
    sides = {"reference": PORT, "candidate": REFERENCE, "precision": "int8"}
    plain, labelled = samesight.compare(**sides, causes=False), compare(truth(), **sides)
    before, after = (side.masks["ap"] for side in (labelled.accuracy.reference, labelled.accuracy.candidate))
    measured = labelled.loss.measured
    assert (plain.loss.measured, labelled.loss.estimate) == (None, plain.loss.estimate)
    assert measured == pytest.approx(100 * (1 - after / before), abs=0.5)
    assert compare(truth(), **sides, max_loss=measured + 0.1).same
    assert compare(truth(), **sides, max_loss=measured - 0.1).status == "different"


def test_annotations_may_be_numbered_from_zero_and_lack_areas(compare, port_ap):
    document = truth()
    for row in document["annotations"]:
        row["id"] -= 1
        del row["area"]
    assert compare(document).accuracy.candidate.boxes["ap"] == port_ap


@pytest.mark.parametrize("ids", [[1, 2, 3, 4, 5, 6], [1, 4, 9, 16, 25, 36], [-1, 0, 1, 2, 3, 4]])
def test_without_names_the_boxes_show_the_numbering(compare, port_ap, ids):
    assert compare(recategorised(ids)).accuracy.candidate.boxes["ap"] == port_ap


@pytest.mark.parametrize("listed", [6, 80])
@pytest.mark.parametrize("classes", [np.arange(60, 66), np.array(COCO_CATEGORY_IDS[60:66])])
def test_cocos_80_and_91_are_told_apart(compare, port_ap, listed, classes):
    document = recategorised([*COCO_CATEGORY_IDS[60:], *COCO_CATEGORY_IDS[:60]][:listed])
    renumbered = faults.each_image(lambda found: faults.edited(found, classes=classes[found.classes]))
    assert (
        compare(document, renumbered(REFERENCE), renumbered(PORT)).accuracy.candidate.boxes["ap"] == port_ap
    )


def test_names_decide_where_there_are_some(compare, port_ap):
    labels = dict(enumerate(["Person", "traffic_light", "motorbike", "sofa", "dog", "tvmonitor"]))
    document = recategorised([50, 3, 41, 7, 0, 12], named=True)
    accuracy = compare(document, replace(REFERENCE, labels=labels)).accuracy
    assert (accuracy.classes_by, accuracy.candidate.boxes["ap"]) == ("name", port_ap)
    [note] = compare(document, replace(REFERENCE, labels=labels | {4: "Hund"})).accuracy.notes
    assert "no class for dog" in note


def test_a_port_with_other_class_ids_loses_its_ap(compare):
    accuracy = compare(truth(), candidate=faults.IN_DETECTIONS["class ids off by one"](REFERENCE)).accuracy
    assert accuracy.candidate.boxes["ap"] < 0.05 < accuracy.reference.boxes["ap"]


def with_files(results, path):
    return replace(
        results, images={key: replace(info, path=path(key)) for key, info in results.images.items()}
    )


def test_a_file_named_7_need_not_have_the_id_7(compare, port_ap):
    document = truth()
    for image in document["images"]:
        image |= {"id": 7 - image["id"], "file_name": f"val\\{image['id']:04}.JPG"}
    for row in document["annotations"]:
        row["image_id"] = 7 - row["image_id"]
    accuracy = compare(document, with_files(REFERENCE, lambda key: f"/data/{key:04}.png")).accuracy
    assert (accuracy.images_by, accuracy.candidate.boxes["ap"]) == ("file name", port_ap)
    assert "fit other images' file names" in compare(document).accuracy.notes[0]


def test_bare_rows_may_name_files(compare, port_ap):
    rows = [
        [row | {"image_id": f"scene_{row['image_id']}"} for row in to_coco(side.by_image)]
        for side in (REFERENCE, PORT)
    ]
    assert compare(truth(), *rows).accuracy.candidate.boxes["ap"] == port_ap


def test_namesakes_are_told_apart_by_their_folders(compare, port_ap):
    document = truth()
    for image in document["images"]:
        image["file_name"] = f"camera {image['id']}/frame.jpg"
    reference = with_files(REFERENCE, lambda key: f"/data/camera {key}/frame.jpg")
    assert compare(document, reference).accuracy.candidate.boxes["ap"] == port_ap
    document["images"] = document["images"][:3]
    accuracy = compare(document, reference).accuracy
    assert (accuracy.images, accuracy.images_by) == (3, "file name")
    assert "leaves out 5 compared images" in accuracy.notes[0]


def test_masks_need_both_sides(compare):
    boxes = faults.each_image(lambda found: faults.edited(found, masks=None))(PORT)
    for verdict in (compare(truth(), candidate=boxes), compare(truth(), boxes_only=True)):
        assert verdict.accuracy.reference.masks is verdict.accuracy.candidate.masks is None


@pytest.mark.parametrize("fault", ["an empty output", "a NaN in each image"])
def test_a_broken_port_has_an_ap_too(compare, fault):
    accuracy = compare(truth(), candidate=faults.IN_DETECTIONS[fault](REFERENCE)).accuracy
    assert 0 <= accuracy.candidate.boxes["ap"] < accuracy.reference.boxes["ap"]


def test_another_threshold_or_image_size_is_pointed_out(compare):
    strict = faults.each_image(lambda found: faults.taken(found, found.scores > 0.7))(PORT)
    resized = replace(REFERENCE, images={**REFERENCE.images, 3: ImageInfo(10, 10)})
    size, threshold = compare(truth(), resized, strict).accuracy.notes
    assert "another size for 1 image, such as 3" in size
    assert "candidate stops at a higher score" in threshold


@pytest.mark.parametrize(
    ("by_image", "words"),
    [
        ({"other": REFERENCE.by_image[0]}, "no compared image, such as 'other'"),
        ({0: Classes([0.9, 0.1])}, "these results are classes"),
        ({0: Detections([[9, 9, 4, 4, 0.3]], [0.9], [0])}, "rotated"),
    ],
)
def test_annotations_that_do_not_apply_leave_the_verdict_and_say_why(compare, by_image, words):
    verdict = compare(truth(), Results(by_image=by_image), Results(by_image=by_image))
    assert (verdict.same, verdict.accuracy) == (True, None)
    assert words in str(verdict).partition("No COCO AP: ")[2]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda document: document.pop("images"), "lacks `images`"),
        (lambda document: document["images"].append({"id": "003"}), "two images with one id"),
        (lambda document: document["annotations"][2].update(area="big"), "wrong `area`"),
        (lambda document: document["annotations"][2].update(area=-1), "negative or infinite"),
        (lambda document: document["annotations"][2].update(bbox=[0, None, 1, 1]), "needs a `bbox`"),
        (lambda document: document["annotations"][2].pop("category_id"), "row 3 has no"),
    ],
)
def test_a_damaged_file_is_refused(compare, change, words):
    document = truth()
    change(document)
    with pytest.raises(SamesightError, match=f"truth.json.*{words}"):
        compare(document)


@pytest.mark.parametrize("command", ["compare", "explain"])
def test_every_report_has_it(tmp_path, monkeypatch, capsys, port_ap, command):
    monkeypatch.chdir(tmp_path)
    save_results(REFERENCE, "a.json")
    save_results(PORT, "b.json")
    (tmp_path / "truth.json").write_text(json.dumps(truth()), encoding="utf-8-sig")
    flags = ["--annotations", "truth.json", "--json", "out.json", "--html", "out.html"]
    assert main([command, "a.json", "b.json", *flags, "--precision", "int8"]) == 0
    candidate = json.loads((tmp_path / "out.json").read_text())["accuracy"]["candidate"]
    assert candidate["boxes"]["ap"] == port_ap
    shown = f"{100 * candidate['masks']['ap']:.1f}"
    assert f"candidate masks  {shown}" in capsys.readouterr().out
    assert f'["candidate masks","{shown}"' in (tmp_path / "out.html").read_text()
