"""One image's result as bytes, exactly, in a form whose reading runs no code."""

import json
import math

import numpy as np

from samesight.core.results import ImageInfo, Result
from samesight.core.task import task_of


def pack(result: Result) -> bytes:
    """A line of JSON, and after it the arrays that it describes."""
    arrays, extra = task_of(result.kind).to_arrays(result)
    head = [result.kind, extra, [[name, x.dtype.str, x.shape] for name, x in arrays.items()]]
    return b"".join([json.dumps(head).encode(), b"\n", *(x.tobytes() for x in arrays.values())])


def unpack(packed: bytes) -> Result:
    offset = packed.index(b"\n") + 1
    kind, extra, described = json.loads(packed[:offset])
    arrays = {}
    for name, dtype, shape in described:
        arrays[name] = np.frombuffer(packed, dtype, math.prod(shape), offset).reshape(shape).copy()
        offset += arrays[name].nbytes
    result: Result = task_of(kind).from_arrays(arrays, extra)
    return result


def pack_info(image: ImageInfo) -> str:
    return json.dumps(list(vars(image).values()))


def unpack_info(text: str | bytes) -> ImageInfo:
    return ImageInfo(*json.loads(text))
