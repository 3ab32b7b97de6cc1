"""Findings in plain words."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

_DIFFERENCES = {
    "other_class": "of another class",
    "other_score": "with another score",
    "other_mask": "with another mask",
    "not_finite": "not finite",
    "threshold": "at the score threshold",
    "nms_tie": "with a neighbouring box",
    "nms_overlap": "at the NMS threshold",
    "top_k": "at the top-k cut",
    "class_tie": "between two classes",
    "other_shape": "of another shape",
    "other_values": "with other values",
    "other_regions": "with other regions",
    "borders": "at borders only",
}


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith(("x", "s")) else "s")


def tally(differences: Iterable[str]) -> str:
    """For example "3 missing, 1 of another class"."""
    counted = Counter(
        differences.tolist() if isinstance(differences, np.ndarray) else differences
    ).most_common()
    return ", ".join(f"{count:,} {_DIFFERENCES.get(name, name)}" for name, count in counted)


def class_name(labels: Mapping[int, str], label: int) -> str:
    return labels.get(label, f"class {label}")
