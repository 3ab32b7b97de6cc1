"""The detectors of two stages."""

from collections.abc import Sequence

from torch import Tensor

from detectors.config.schema import Config
from detectors.model.base import DetectionModel
from detectors.model.heads import RoiHeads
from detectors.model.proposals import ProposalGenerator
from detectors.model.selection import ABSENT, Survivors
from detectors.operators.interface import Operators
from samesight import SamesightError


class RCNN(DetectionModel):
    """Faster, Mask, Keypoint, Cascade or rotated R-CNN. Its weights are random until some are loaded."""

    proposal_generator: ProposalGenerator
    roi_heads: RoiHeads

    def __init__(self, config: Config) -> None:
        if config.architecture == "retinanet":
            raise SamesightError("this config is a RetinaNet's. Make a `detectors.RetinaNet` of it.")
        super().__init__(config, proposal_generator=ProposalGenerator(config), roi_heads=RoiHeads(config))

    def detect(self, levels: Sequence[Tensor], sizes: Tensor, operators: Operators) -> Survivors:
        proposals, objectness = self.proposal_generator(levels, sizes, operators)
        found: Survivors = self.roi_heads(levels, proposals, objectness != ABSENT, sizes, operators)
        return found

    def details(self, levels: Sequence[Tensor], found: Survivors, operators: Operators) -> list[Tensor]:
        heads, present, details = self.roi_heads, found.scores != ABSENT, []
        if self.config.mask_on:
            details.append(heads.masks(levels, found.boxes, found.groups, present, operators))
        if self.config.keypoint_on:
            details.append(heads.heatmaps(levels, found.boxes, present, operators))
        return details
