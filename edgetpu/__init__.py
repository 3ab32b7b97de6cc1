"""Engines for TFLite models on the Edge TPU and the CPU, under the names of Coral's `edgetpu` package."""

from edgetpu.basic.basic_engine import BasicEngine
from edgetpu.classification.engine import ClassificationEngine
from edgetpu.detection.engine import DetectionCandidate, DetectionEngine
from edgetpu.errors import EngineError
from edgetpu.runtimes.devices import EdgeTpu, list_edge_tpus
from edgetpu.segmentation.engine import SegmentationEngine

__all__ = [
    "BasicEngine",
    "ClassificationEngine",
    "DetectionCandidate",
    "DetectionEngine",
    "EdgeTpu",
    "EngineError",
    "SegmentationEngine",
    "list_edge_tpus",
]
