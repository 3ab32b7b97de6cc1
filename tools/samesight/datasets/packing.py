"""One image's result as bytes, exactly, in a form whose reading runs no code."""

import json
import math

import numpy as np

from samesight.results.types import Classes, Detections, Result, SegmentationMap, Tensors


def pack(result: Result) -> bytes:
    """A line of JSON, and after it the arrays that it describes."""
    extra: object = None
    if isinstance(result, Detections):
        arrays, extra = (
            {"boxes": result.boxes, "scores": result.scores, "classes": result.classes},
            result.masks,
        )
    elif isinstance(result, SegmentationMap):
        arrays, extra = {"classes": result.classes}, result.near_ties
    else:
        arrays = {"probabilities": result.probabilities} if isinstance(result, Classes) else result.arrays
    head = [result.kind, extra, [[name, x.dtype.str, x.shape] for name, x in arrays.items()]]
    return b"".join([json.dumps(head).encode(), b"\n", *(x.tobytes() for x in arrays.values())])


def unpack(packed: bytes) -> Result:
    offset = packed.index(b"\n") + 1
    kind, extra, described = json.loads(packed[:offset])
    arrays = {}
    for name, dtype, shape in described:
        arrays[name] = np.frombuffer(packed, dtype, math.prod(shape), offset).reshape(shape).copy()
        offset += arrays[name].nbytes
    if kind == Detections.kind:
        found = Detections(arrays["boxes"], arrays["scores"], arrays["classes"])
        # They were checked when they were made, which takes longer than all the rest.
        found.masks = extra
        return found
    if kind == SegmentationMap.kind:
        return SegmentationMap(arrays["classes"], extra)
    return Classes(arrays["probabilities"]) if kind == Classes.kind else Tensors(arrays)
