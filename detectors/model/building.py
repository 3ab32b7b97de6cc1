"""The model that a config describes."""

from collections.abc import Mapping

import torch
from torch import Tensor

from detectors.config.schema import Config
from detectors.model.base import DetectionModel
from detectors.model.rcnn import RCNN
from detectors.model.retinanet import RetinaNet


def with_random_weights(config: Config) -> DetectionModel:
    return RetinaNet(config) if config.architecture == "retinanet" else RCNN(config)


def with_weights(config: Config, weights: Mapping[str, Tensor]) -> DetectionModel:
    """It shares their memory."""
    model = skeleton(config)
    model.load_state_dict(weights, assign=True)
    return model


def skeleton(config: Config) -> DetectionModel:
    """The model with shapes for weights, which takes no time or memory."""
    with torch.device("meta"):
        return with_random_weights(config)
