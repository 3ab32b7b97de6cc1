"""Everything about a detector that bears on its results."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

from detectors.config.limits import MOST_ANCHORS, POOLER_RULES, RULES, BadField, settle

Weights4 = tuple[float, float, float, float]

STRIDES = (4, 8, 16, 32, 64)
"""Of the pyramid's levels p2 to p6."""
PAD_TO = 32
BLOCKS = {50: (3, 4, 6, 3), 101: (3, 4, 23, 3)}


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

    min_size: int = 800
    """The shorter side after resizing; 0 leaves images as they are."""
    max_size: int = 1333
    pixel_format: Literal["BGR", "RGB"] = "BGR"
    pixel_mean: tuple[float, ...] = (103.53, 116.28, 123.675)
    pixel_std: tuple[float, ...] = (1.0, 1.0, 1.0)

    depth: int = 50
    stride_in_1x1: bool = True
    stem_channels: int = 64
    bottleneck_channels: int = 64
    res2_channels: int = 256
    fpn_channels: int = 256
    fpn_norm: bool = False
    """Whether batch norms take the place of biases. Likewise in the heads."""

    anchor_sizes: tuple[tuple[float, ...], ...] = ((32,), (64,), (128,), (256,), (512,))
    """For each level, as are the ratios."""
    anchor_ratios: tuple[tuple[float, ...], ...] = ((0.5, 1.0, 2.0),) * 5
    anchor_offset: float = 0.0
    rpn_box_weights: Weights4 = (1.0, 1.0, 1.0, 1.0)
    rpn_pre_nms_top_k: int = 1000
    rpn_post_nms_top_k: int = 1000
    rpn_nms_threshold: float = 0.7
    rpn_min_size: float = 0.0

    num_classes: int = 80
    box_pooler: Pooler = Pooler(resolution=7)
    box_convs: int = 0
    box_conv_channels: int = 256
    box_norm: bool = False
    box_fcs: int = 2
    box_fc_channels: int = 1024
    box_weights: Weights4 = (10.0, 10.0, 5.0, 5.0)
    class_agnostic_boxes: bool = False
    score_threshold: float = 0.05
    nms_threshold: float = 0.5
    detections_per_image: int = 100

    mask_on: bool = False
    mask_pooler: Pooler = Pooler(resolution=14)
    mask_convs: int = 4
    mask_channels: int = 256
    mask_norm: bool = False
    class_agnostic_masks: bool = False

    weights: str = field(default="", compare=False)
    """The checkpoint that the config names: a path or a URL."""
    class_names: tuple[str, ...] = field(default=(), compare=False)
    """Empty where they are not known."""

    def __post_init__(self) -> None:
        settle(self, RULES)
        for name in ("box_pooler", "mask_pooler"):
            if not isinstance(getattr(self, name), Pooler):
                raise BadField(name, getattr(self, name), "a detectors.config.schema.Pooler")
        levels = zip(self.anchor_sizes, self.anchor_ratios, strict=True)
        counts = [len(sizes) * len(ratios) for sizes, ratios in levels]
        if len(set(counts)) > 1 or counts[0] > MOST_ANCHORS:
            wanted = f"such that sizes times ratios is one number on all levels, up to {MOST_ANCHORS}, not {counts}"
            raise BadField("anchor_sizes", self.anchor_sizes, wanted)
        if not self.box_fcs + self.box_convs:
            raise BadField("box_fcs", 0, "1 or more where the box head has no convolution")
        if len(self.class_names) not in (0, self.num_classes):
            wanted = f"empty or one name for each of the {self.num_classes} classes"
            raise BadField("class_names", self.class_names, wanted)
