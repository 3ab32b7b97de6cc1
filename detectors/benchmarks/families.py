"""One full-size model of each architecture, with seeded weights that find many things in a photograph."""

from dataclasses import replace

from detectors.config.schema import Config
from detectors.fixtures.variations import ROTATED
from detectors.fixtures.weights import seeded_for
from detectors.loading import load_config
from detectors.model.base import DetectionModel
from detectors.model.building import with_weights
from detectors.preprocessing import preprocess
from detectors.testing import get_sample_coco_image

ZOO_NAMES = {
    "faster": "COCO-Detection/faster_rcnn_R_50_FPN_3x",
    "faster-101": "COCO-Detection/faster_rcnn_R_101_FPN_3x",
    "mask": "COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_3x",
    "mask-101": "COCO-InstanceSegmentation/mask_rcnn_R_101_FPN_3x",
    "resnext": "COCO-InstanceSegmentation/mask_rcnn_X_101_32x8d_FPN_3x",
    "group-norm": "Misc/mask_rcnn_R_50_FPN_3x_gn",
    "cascade": "Misc/cascade_mask_rcnn_R_50_FPN_3x",
    "keypoint": "COCO-Keypoints/keypoint_rcnn_R_50_FPN_3x",
    "retinanet": "COCO-Detection/retinanet_R_50_FPN_3x",
}
FAMILIES: dict[str, Config] = {family: load_config(name) for family, name in ZOO_NAMES.items()}
# The zoo has none. DOTA has 15 classes.
FAMILIES["rotated"] = replace(Config(num_classes=15), **ROTATED)  # type: ignore[arg-type]
_EXAMPLE_SIDE = 224


def seeded(config: Config) -> DetectionModel:
    """A small image and a few boxes are enough to scale the weights by."""
    quick = replace(config, min_size=_EXAMPLE_SIDE, rpn_post_nms_top_k=100, detections_per_image=8)
    example = preprocess(get_sample_coco_image(tensor=False), quick)
    return with_weights(config, seeded_for(example, quick).state_dict())
