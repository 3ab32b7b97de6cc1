"""Findings in plain words."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

_DIFFERENCES = {
    "other_class": "of another class",
    "other_score": "with another score",
    "other_keypoints": "with other keypoints",
    "peak_tie": "with a few points that jumped",
    "other_mask": "with another mask",
    "not_finite": "not finite",
    "threshold": "at the score threshold",
    "nms_tie": "with a neighbouring box",
    "nms_overlap": "at the NMS threshold",
    "top_k": "at the top-k limit",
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
    return ", ".join(f"{count:,} {difference_name(name)}" for name, count in counted)


def difference_name(difference: str) -> str:
    return _DIFFERENCES.get(difference, difference)


def class_name(labels: Mapping[int, str], label: int) -> str:
    return labels.get(label, f"class {label}")


# What moves the cursor, reverses the line or is illegal in XML. Joiners and wide spaces are part of names.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Users' labels and file names with their control characters spelled out, for terminals and for XML."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:,.{2 if seconds < 10 else 0}f} s"


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def scored_classes(labels: Mapping[int, str], scored: Iterable[tuple[int, float]]) -> str:
    return "; ".join(f"{class_name(labels, label)} {score:.2f}" for label, score in scored) or "nothing"
