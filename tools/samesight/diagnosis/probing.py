"""Measuring what rounding does to this model on these images.

A side is run again on an input that was disturbed by as much as its precision's roundings add up to. That shows how far
the network amplifies small errors. In a port it also draws each layer's own rounding anew, whatever the runtime.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from samesight.base.arrays import Array
from samesight.core.noise import FLOOR, Noise
from samesight.core.results import Results
from samesight.core.verdict import Verdict
from samesight.datasets.keeping import Kept
from samesight.diagnosis.causes.reruns import Reruns
from samesight.diagnosis.causes.trials import Trial

_log = logging.getLogger("samesight")
Weigh = Callable[..., Verdict]
_IMAGES = 12
# The disturbance's standard deviation, as a part of the input's range.
_DISTURBANCES = {"fp16": 2**-12, "bf16": 2**-9, "int8": 2**-7}
# Rounded weights add an error that no disturbance draws anew.
_WITH_WEIGHTS = 2


def measured_noise(
    reference: Results,
    candidate: Results,
    reruns: Sequence[Reruns | None],
    weigh: Weigh,
    kept: Kept | None = None,
) -> Noise:
    """reruns: the reference's and the candidate's, or None for one that cannot be run."""
    stated = Noise.stated(reference.precision, candidate.precision)
    keys = [key for key in reference.by_image if key in candidate.by_image]
    keys = keys[:: max(len(keys) // _IMAGES, 1)][:_IMAGES]
    if not (keys and reference.precision and candidate.precision and stated.precision in _DISTURBANCES):
        return stated
    sides = [
        Results(
            by_image={key: side.by_image[key] for key in keys},
            images={key: side.images[key] for key in keys if key in side.images},
        )
        for side in (reference, candidate)
    ]
    if max(_sizes(weigh(*sides, noise=stated))) <= FLOOR:
        return stated
    _log.info("Measuring what %s does to this model", stated.precision)
    trials = [_disturbance(stated.precision)]
    first, second = (partial(own.results, trials, keys) if own else lambda: None for own in reruns)
    disturbed = kept.under(f"rounding to {stated.precision}", keys, first) if kept else first(), second()
    sizes = [
        _sizes(weigh(side, again, noise=stated))
        for side, again in zip(sides, disturbed, strict=True)
        if again
    ]
    if not sizes:
        return stated
    scale, output_scale = np.maximum(_WITH_WEIGHTS * np.max(sizes, axis=0), stated.scale).tolist()
    # Without the port, a quantiser's own rounding was not seen.
    open_ended = stated.open_ended and not reruns[1]
    return replace(stated, scale=scale, output_scale=output_scale, open_ended=open_ended, measured=True)


def _sizes(verdict: Verdict) -> tuple[float, float]:
    return verdict.measures.get("noise", 0), verdict.measures.get("output_noise", 0)


@cache
def _disturbance(precision: str) -> Trial:
    def disturb(image: Array) -> Array:
        values = image.astype(np.float32)
        noise = np.random.default_rng(0).standard_normal(image.shape, np.float32)
        return np.asarray(values + noise * np.ptp(values) * _DISTURBANCES[precision])

    return Trial("rounding", rearrange=disturb)
