"""Verdicts written out by hand, so that the reports' tests do not depend on the rules that judge."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from samesight.core.findings import Finding, Outcome, Status
from samesight.core.loss import Loss
from samesight.core.noise import Noise
from samesight.core.results import ImageInfo, Result, Results, Timing
from samesight.core.verdict import Verdict
from samesight.diagnosis.repair.int8_outcome import Int8Repair, Point
from samesight.tasks.detections.result import Detections

MARKUP = '</script><img src=x onerror="document.title=1"><!-- & $js ]]>'
"""A label that would break a page or an XML file if it were not kept as text."""
WIDTH, HEIGHT = 80, 60


def rectangle(left: int, top: int, right: int, bottom: int) -> np.ndarray:
    mask = np.zeros((HEIGHT, WIDTH), bool)
    mask[top:bottom, left:right] = True
    return mask


def detections_verdict(photograph: Path | None = None, cat: str = "cat", **changes: Any) -> Verdict:
    """Image 1 agrees. In image 2 a dog is borderline. In image 3 a cat moved, and a dog agrees."""

    def found(*rows: tuple[tuple[int, int, int, int], float, int]) -> Detections:
        boxes, scores, classes = zip(*rows, strict=True)
        return Detections(boxes, scores, classes, [rectangle(*box) for box in boxes])

    box, dog = (10, 0, 30, 60), ((50, 5, 70, 25), 0.8, 1)
    reference = Results(
        by_image={1: found((box, 0.9, 0)), 2: found((box, 0.51, 1)), 3: found(dog, (box, 0.9, 0))},
        name="toy on torch:fp32",
        device="cpu",
        labels={0: cat, 1: "dog"},
        images=dict.fromkeys((1, 2, 3), ImageInfo(WIDTH, HEIGHT, photograph and str(photograph))),
        timing=Timing(0.0, 1.5, [0.5] * 3, 1.5),
    )
    candidate = replace(
        reference,
        by_image={**reference.by_image, 2: found((box, 0.49, 1)), 3: found(((20, 10, 40, 50), 0.9, 0), dog)},
        name="toy on openvino:bf16",
        timing=Timing(12.0, 0.25, [0.125] * 3, 0.375),
    )
    exact = {"box": 0.0, "score": 0.0}
    findings = {
        1: [Finding(Outcome.AGREES, "", "", 0, 0, 0, exact)],
        2: [Finding(Outcome.BORDERLINE, "threshold", "dog crossed", 1, 0, 0, exact | {"score": -0.02})],
        3: [
            Finding(Outcome.AGREES, "", "", 1, 0, 1, exact),
            Finding(Outcome.DIFFERS, "moved", f"{cat} moved by 10 px", 0, 1, 0, exact | {"box": 10.0}),
        ],
    }
    return replace(_different("detection", findings, reference, candidate), **{"speedup": 4.0, **changes})


def one_image_verdict(reference: Result, candidate: Result, finding: Finding) -> Verdict:
    sides = (Results(by_image={1: each}, labels={0: "cat", 1: "dog"}) for each in (reference, candidate))
    return _different("image", {1: [finding]}, *sides)


def _different(unit: str, findings: Any, reference: Results, candidate: Results) -> Verdict:
    return Verdict(
        status=Status.DIFFERENT,
        reasons=["Something moved."],
        notes=[],
        unit=unit,
        findings=findings,
        skipped={},
        measures={},
        precision="bf16",
        noise=Noise.stated("bf16"),
        faults=["Something moved."],
        min_score=0.5,
        reference=reference,
        candidate=candidate,
    )


def int8_repair() -> Int8Repair:
    """Of two mixes, the faster loses too much and the other is chosen."""

    def point(in_float: str, seconds: float, status: Status, lost: float) -> Point:
        loss = Loss("AP", lost, lost - 1, lost + 1, 2, 30, 0.5)
        verdict = detections_verdict(status=status, faults=[], loss=loss)
        return Point(
            in_float=frozenset(in_float),
            equalised=True,
            size=10**6,
            verdict=verdict,
            files=[],
            seconds=seconds,
        )

    points = [point("", 0.002, Status.DIFFERENT, 9), point("ab", 0.004, Status.SAME, 1)]
    search = {"searched": 30, "trials": 2, "resumed": 0, "finished": True, "fp32_s": 0.008, "mixed_s": 0.004}
    sizes = {"layers": 9, "float_size": 4 * 10**6, "weight_bits": 8}
    return Int8Repair(
        model=MARKUP,
        on="openvino:int8",
        verdict=points[1].verdict,
        points=points,
        chosen=points[1],
        **search,
        **sizes,
    )
