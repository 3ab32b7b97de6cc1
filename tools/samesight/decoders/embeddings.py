"""A vector for the whole image, (1, D), or a transformer's hidden states from which one is taken."""

import re

import numpy as np

from samesight.base.arrays import Array
from samesight.decoders.base import Decoder, Outputs
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings
from samesight.tasks.embeddings.result import MAX_DIMENSIONS, Embedding, directions, is_unit, length_of

# Best first: a projection comes after the pooling, and that after the hidden states.
_NAMES = tuple(
    map(
        re.compile,
        (
            r"(^|[^a-z])embed(s|dings?)?([^a-z]|$)",
            r"^pooler_output$|(^|[^a-z])(feat(ure)?s?|descriptors?)([^a-z]|$)",
            r"^last_hidden_state$",
        ),
    )
)
_OF_CLASSES = re.compile(r"logit|prob|score|softmax|sigmoid|class|label")
# Networks are this wide, and few sets of classes are this large by chance.
_USUAL_WIDTHS = frozenset({128, 192, 256, 384, 512, 576, 640, 768, 960, 1024, 1152, 1280, 1536, 2048, 4096})
_FEWEST_DIMENSIONS = 32
# In standard deviations: a trained classifier's best logit, and the least that its worst lies under the mean.
_BEST_CLASS, _WORST_CLASS = 3.5, 1.2
_LOPSIDED = 1.5


def _is_vector(values: Array) -> bool:
    return values.size in values.shape and 1 < values.size <= MAX_DIMENSIONS


def _rank(name: str) -> int:
    return next((rank for rank, pattern in enumerate(_NAMES) if pattern.search(name.lower())), len(_NAMES))


def _main(outputs: Outputs) -> str | None:
    """The output with the best name, or else the only vector, or else the only one that can be pooled."""
    ranks = {
        name: (_rank(name), not _is_vector(values))
        for name, values in outputs.items()
        if values.dtype.kind == "f"
        and (_is_vector(values) or (values.ndim in (3, 4) and len(values) == 1 and min(values.shape[1:]) > 1))
    }
    best = [name for name, rank in ranks.items() if rank == min(ranks.values())]
    return best[0] if len(best) == 1 else None


def recognises(outputs: Outputs, placement: Placement, settings: Settings) -> bool:
    name = _main(outputs)
    # Beside another head, an embedding is not the model's answer.
    if (
        name is None
        or settings.labels
        or any(_rank(other) == len(_NAMES) for other in outputs.keys() - {name})
    ):
        return False
    values = outputs[name]
    if not _is_vector(values):
        return name == "last_hidden_state"
    if _rank(name) < len(_NAMES):
        return True
    if _OF_CLASSES.search(name.lower()) or (values.min() >= 0 and values.sum(dtype=np.float64) < 1.02):
        return False
    if values.size >= _FEWEST_DIMENSIONS and is_unit(length_of(values)):
        return True
    return values.size in _USUAL_WIDTHS and not _are_logits(values.astype(np.float64))


def _are_logits(values: Array) -> bool:
    """Most labels are absent, or a class stands out. Features lie evenly about 0, or on their activation's floor."""
    above, below = values.max() - values.mean(), values.mean() - values.min()
    stands_out = above > max(_BEST_CLASS * values.std(), _LOPSIDED * below)
    return bool(
        np.quantile(values, 0.9) < 0
        or (stands_out and min(below, -values.min()) > _WORST_CLASS * values.std())
    )


def decode(outputs: Outputs, placement: Placement, settings: Settings) -> Embedding:
    name = _main(outputs)
    assert name is not None
    values = outputs[name]
    if _is_vector(values):
        return Embedding(values)
    if values.ndim == 3:
        return Embedding(values[0, 0], f"the first token of {name}")
    axes = tuple(map(settings.layout.index, "hw"))
    return Embedding(values.mean(axes, np.float64), f"the mean of {name} over its height and width")


def _raw(outputs: Outputs) -> Outputs:
    """The result has the vector's length, which a port may normalise."""
    name = _main(outputs)
    if name is None or not _is_vector(outputs[name]):
        return outputs
    return {**outputs, name: directions(outputs[name].ravel())}


EMBEDDING = Decoder(lambda outputs: _main(outputs) is not None, decode, recognises, raw=_raw)
