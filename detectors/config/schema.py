"""Everything about a detector that bears on its results."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

from detectors.config.limits import MOST_ANCHORS, MOST_CHANNELS, POOLER_RULES, RULES, BadField, settle

BoxWeights = tuple[float, ...]
"""What divides the offsets of x, y, width and height, and of a rotated box's angle."""
Norm = bool | Literal["GN"]
"""False for a bias, true for a batch norm in its place, or "GN" for a group norm."""
Architecture = Literal["rcnn", "cascade", "rotated", "retinanet"]

PAD_TO = 32
BLOCKS = {50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}
NORM_GROUPS = 32
POOLERS = ("box_pooler", "mask_pooler", "keypoint_pooler")


@dataclass(frozen=True, kw_only=True)
class Pooler:
    resolution: int
    sampling_ratio: int = 0
    """Samples along each side of a bin; 0 is one for each pixel that it covers."""
    aligned: bool = True
    """True for ROIAlignV2, and false for ROIAlign."""

    def __post_init__(self) -> None:
        settle(self, POOLER_RULES)


@dataclass(frozen=True, kw_only=True)
class Config:
    """The defaults are those of the model zoo's Faster R-CNN R50-FPN."""

    samesight_format: ClassVar[str] = "detectron2"

    architecture: Architecture = "rcnn"
    """Faster R-CNN with or without masks and keypoints, Cascade R-CNN likewise, the rotated one, or RetinaNet."""

    min_size: int = 800
    """The shorter side after resizing; 0 leaves images as they are."""
    max_size: int = 1333
    pixel_format: Literal["BGR", "RGB"] = "BGR"
    pixel_mean: tuple[float, ...] = (103.53, 116.28, 123.675)
    pixel_std: tuple[float, ...] = (1.0, 1.0, 1.0)

    depth: int = 50
    stride_in_1x1: bool = True
    stem_channels: int = 64
    groups: int = 1
    """More than one makes a ResNeXt."""
    bottleneck_channels: int = 64
    """Of each group."""
    res2_channels: int = 256
    resnet_norm: Norm = True
    fpn_channels: int = 256
    fpn_norm: Norm = False

    anchor_sizes: tuple[tuple[float, ...], ...] = ((32,), (64,), (128,), (256,), (512,))
    """For each level, as are the ratios."""
    anchor_ratios: tuple[tuple[float, ...], ...] = ((0.5, 1.0, 2.0),) * 5
    anchor_angles: tuple[tuple[float, ...], ...] = ((-90, 0, 90),) * 5
    """In degrees, for rotated boxes alone."""
    anchor_offset: float = 0.0
    rpn_box_weights: BoxWeights = (1.0, 1.0, 1.0, 1.0)
    rpn_pre_nms_top_k: int = 1000
    rpn_post_nms_top_k: int = 1000
    rpn_nms_threshold: float = 0.7
    rpn_min_size: float = 0.0

    num_classes: int = 80
    box_pooler: Pooler = Pooler(resolution=7)
    box_convs: int = 0
    box_conv_channels: int = 256
    box_norm: Norm = False
    box_fcs: int = 2
    box_fc_channels: int = 1024
    box_weights: BoxWeights = (10.0, 10.0, 5.0, 5.0)
    cascade_box_weights: tuple[BoxWeights, ...] = ((10, 10, 5, 5), (20, 20, 10, 10), (30, 30, 15, 15))
    """For each stage of a cascade, in place of `box_weights`."""
    class_agnostic_boxes: bool = False
    score_threshold: float = 0.05
    nms_threshold: float = 0.5
    detections_per_image: int = 100

    mask_on: bool = False
    mask_pooler: Pooler = Pooler(resolution=14)
    mask_convs: int = 4
    mask_channels: int = 256
    mask_norm: Norm = False
    class_agnostic_masks: bool = False

    keypoint_on: bool = False
    keypoint_pooler: Pooler = Pooler(resolution=14)
    keypoint_channels: tuple[int, ...] = (512,) * 8
    num_keypoints: int = 17

    retinanet_convs: int = 4
    retinanet_top_k: int = 1000
    """How many candidates each level gives."""

    weights: str = field(default="", compare=False)
    """The checkpoint that the config names: a path or a URL."""
    class_names: tuple[str, ...] = field(default=(), compare=False)
    """Empty where they are not known."""

    @property
    def rotated(self) -> bool:
        return self.architecture == "rotated"

    @property
    def box_length(self) -> int:
        """How many numbers make a box."""
        return 5 if self.rotated else 4

    @property
    def strides(self) -> tuple[int, ...]:
        """Of the pyramid's levels: p2 to p6, or RetinaNet's p3 to p7."""
        return (8, 16, 32, 64, 128) if self.architecture == "retinanet" else (4, 8, 16, 32, 64)

    @property
    def anchors_by_level(self) -> list[int]:
        """How many lie at each pixel."""
        levels = zip(self.anchor_sizes, self.anchor_ratios, self.anchor_angles, strict=True)
        return [
            len(sizes) * len(ratios) * (len(angles) if self.rotated else 1)
            for sizes, ratios, angles in levels
        ]

    def __post_init__(self) -> None:
        settle(self, RULES)
        for name in POOLERS:
            if not isinstance(getattr(self, name), Pooler):
                raise BadField(name, getattr(self, name), "a detectors.config.schema.Pooler")
        for name, holds, wanted in (*self._fits(), *self._group_norms()):
            if not holds:
                raise BadField(name, getattr(self, name), wanted)

    def _fits(self) -> list[tuple[str, bool, str]]:
        """What fields ask of each other: the field to blame, whether it holds, and what is wanted."""
        anchors, length, kind = self.anchors_by_level, self.box_length, self.architecture
        boxes_alone, only_boxes = (
            kind in ("rotated", "retinanet"),
            f"false, since a {kind} model has only boxes",
        )
        numbers = f"{length} numbers, as its boxes are"
        return [
            (
                "anchor_sizes",
                len(set(anchors)) == 1 and anchors[0] <= MOST_ANCHORS,
                f"such that a pixel has one number of anchors on all levels, up to {MOST_ANCHORS}, not {anchors}",
            ),
            (
                "groups",
                self.groups * self.bottleneck_channels <= MOST_CHANNELS,
                f"so few that they have up to {MOST_CHANNELS:,} channels",
            ),
            ("box_fcs", self.box_fcs + self.box_convs > 0, "1 or more where the box head has no convolution"),
            ("rpn_box_weights", len(self.rpn_box_weights) == length, numbers),
            ("box_weights", len(self.box_weights) == length, numbers),
            ("class_agnostic_boxes", self.class_agnostic_boxes or kind != "cascade", "true in a cascade"),
            ("mask_on", not (self.mask_on and boxes_alone), only_boxes),
            ("keypoint_on", not (self.keypoint_on and boxes_alone), only_boxes),
            (
                "class_names",
                len(self.class_names) in (0, self.num_classes),
                f"empty or one name for each of the {self.num_classes} classes",
            ),
        ]

    def _group_norms(self) -> list[tuple[str, bool, str]]:
        resnet = [self.stem_channels, self.groups * self.bottleneck_channels, self.res2_channels]
        channels = {
            "resnet_norm": resnet,
            "fpn_norm": [self.fpn_channels],
            "box_norm": [self.box_conv_channels] if self.box_convs else [],
            "mask_norm": [self.mask_channels] if self.mask_on and self.mask_convs else [],
        }
        wanted = f"another norm where {NORM_GROUPS} groups do not divide the channels"
        return [
            (name, getattr(self, name) != "GN" or not any(count % NORM_GROUPS for count in counts), wanted)
            for name, counts in channels.items()
        ]
