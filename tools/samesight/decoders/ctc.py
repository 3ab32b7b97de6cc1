"""Greedy CTC decoding: a class for each frame of a line, with repeats merged and blanks dropped.

The scores are (1, T, C) in PP-OCR and EasyOCR, (T, 1, C) in CRNN and (1, C, T) in LPRNet. A graph that ends in an
argmax gives (1, T).
"""

from collections.abc import Sequence

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.base.errors import SamesightError
from samesight.decoders.base import Decoder, Outputs
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings
from samesight.tasks.text.result import Text

_UNKNOWN = "\N{REPLACEMENT CHARACTER}"
# Ten digits and the blank.
_FEWEST_CLASSES, _FEWEST_FRAMES = 11, 8
# Of the frames, in a line that is crowded.
_LEAST_BLANK = 0.25
_LIKE = 0.5
_LEAST_ASPECT = 1.5


def _main(outputs: Outputs) -> str | None:
    names = [name for name, values in outputs.items() if _is_table(values) or _is_path(values)]
    names = [name for name in names if name == "logits"] or names
    return names[0] if len(names) == 1 else None


def _is_table(values: Array) -> bool:
    return values.dtype.kind == "f" and values.ndim > 2 and values.squeeze().ndim == 2 and values.size > 0


def _is_path(values: Array) -> bool:
    return values.dtype.kind in "iu" and values.ndim > 1 and values.squeeze().ndim == 1 and values.size > 0


def _are_probabilities(table: Array) -> bool:
    """Along the last axis. A quantised softmax loses its many small terms, and so sums to less."""
    sums = table.sum(axis=1, dtype=np.float64)
    return bool(table.min() >= 0 and sums.max() < 1.1 and np.median(sums) > 0.5)


def _likeness(table: Array) -> float:
    """To a line's frames, from 0 to 1: many are blank, and most are sure of their class."""
    best = table.argmax(axis=1)
    if max(np.mean(best == 0), np.mean(best == table.shape[1] - 1)) < _LEAST_BLANK:
        return 0.0
    with np.errstate(invalid="ignore"):
        return float(np.median(_probabilities(table).max(axis=1)))


def _by_frame(values: Array, characters: int = 0) -> Array:
    """(T, C). The classes are the last axis, unless the dictionary or the values show that they are the other."""
    table = values.squeeze()
    rows_fit, columns_fit = (characters > 0 and 0 <= length - characters <= 2 for length in table.shape)
    if rows_fit != columns_fit:
        return table.T if rows_fit else table
    if _are_probabilities(table):
        return table
    return table.T if _are_probabilities(table.T) or _likeness(table) < _LIKE < _likeness(table.T) else table


def _log_softmax(table: Array) -> Array:
    shifted = table.astype(np.float32) - table.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def _probabilities(table: Array) -> Array:
    return table.astype(np.float32) if _are_probabilities(table) else np.exp(_log_softmax(table))


def recognises(outputs: Outputs, placement: Placement, settings: Settings) -> bool:
    name = _main(outputs)
    if name is None or settings.dictionary:
        return name is not None
    width, height = placement.input
    if len(outputs) > 1 or not _is_table(outputs[name]) or width < _LEAST_ASPECT * height:
        return False
    table = _by_frame(outputs[name])
    return (
        _FEWEST_FRAMES <= len(table) <= width / 2
        and table.shape[1] >= _FEWEST_CLASSES
        and _likeness(table) > _LIKE
    )


def decode(outputs: Outputs, placement: Placement, settings: Settings) -> Text:
    name, dictionary = _main(outputs), settings.dictionary
    assert name is not None
    if _is_path(outputs[name]):
        return _decode_path(outputs[name].ravel().astype(np.int64), dictionary)
    table = _probabilities(_by_frame(outputs[name], len(dictionary)))
    if not np.isfinite(table).all():
        return Text("", [], [np.nan])
    # Frameworks put the blank first or last, and no character takes as many frames.
    blank = 0 if table[:, 0].sum() >= table[:, -1].sum() else table.shape[1] - 1
    path = table.argmax(axis=1)
    starts, ends = _runs(path, blank)
    line = Text.of_classes(path[starts], *_sureness(table, path, blank, starts, ends))
    return _spelled(line, _alphabet(dictionary, table.shape[1], blank)) if dictionary else line


def _decode_path(path: Indices, dictionary: Sequence[str]) -> Text:
    last = max(int(path.max()), len(dictionary))
    blank = 0 if np.sum(path == 0) >= np.sum(path == last) else last
    # TensorFlow's decoder pads with -1.
    line = Text.of_classes(path[_runs(np.where(path < 0, blank, path), blank)[0]])
    return _spelled(line, _alphabet(dictionary, last + 1, blank)) if dictionary else line


def _runs(path: Indices, blank: int) -> tuple[Indices, Indices]:
    """Each character's first frame, and the frame after its last."""
    edges = np.flatnonzero(np.diff(path, prepend=-1, append=-1))
    kept = path[edges[:-1]] != blank
    return edges[:-1][kept], edges[1:][kept]


def _sureness(
    table: Array, path: Indices, blank: int, starts: Indices, ends: Indices
) -> tuple[Floats, Floats]:
    """The scores and the gaps of a `Text`. Only what would change the text counts, and not a frame more or less."""
    frames = np.arange(len(path))
    best = table[frames, path].astype(np.float64)
    peaks = [start + int(best[start:end].argmax()) for start, end in zip(starts, ends, strict=True)]
    scores = best[peaks]
    # A double letter is as sure as the blank that parts it.
    for left in np.flatnonzero(np.diff(path[starts]) == 0):
        scores[left : left + 2] = scores[left : left + 2].clip(max=best[ends[left] : starts[left + 1]].max())
    before, after = np.append(blank, path[:-1]), np.append(path[1:], blank)
    rivals = table.copy()
    for harmless in (before, path, after):
        rivals[frames, harmless] = 0
    rivals[(before != path) | (after != path), blank] = 0
    holds = best / np.maximum(best + rivals.max(axis=1), 1e-30)
    gaps = [
        holds[left : right + 1].min() for left, right in zip([0, *peaks], [*peaks, len(path)], strict=True)
    ]
    return scores.clip(max=1), np.array(gaps)


def _alphabet(dictionary: Sequence[str], classes: int, blank: int) -> Sequence[str]:
    """What each class writes."""
    lacking = classes - len(dictionary)
    # A dictionary may list the blank, though not as a letter.
    if not 0 <= lacking <= 2 or (not lacking and len(dictionary[blank]) == 1 and dictionary[blank].isalnum()):
        raise SamesightError(
            f"the model has {classes:,} classes, and the dictionary {len(dictionary):,} characters. It should have "
            f"{classes - 1:,}, or one fewer if it leaves out the space. Give the model's own with --dictionary."
        )
    if not lacking:
        return dictionary
    # PP-OCR adds a space after the dictionary, and Keras a class for unknown characters before it.
    return [*[_UNKNOWN] * (lacking - 1), *dictionary, ""] if blank else ["", *dictionary, " "]


def _spelled(line: Text, alphabet: Sequence[str]) -> Text:
    """A class that writes several code points counts as that many characters, as it does in another tool's text."""
    assert line.classes is not None
    written = [alphabet[index] for index in line.classes.tolist()]
    rows = np.repeat(np.arange(len(line)), [len(each) for each in written])
    scores = None if line.scores is None else line.scores[rows]
    gaps = None if line.gaps is None else line.gaps[np.append(rows, len(line))]
    return Text("".join(written), scores, gaps, line.classes[rows])


def _raw(outputs: Outputs) -> Outputs:
    """Logits and their log-softmax are one answer."""
    name = _main(outputs)
    if name is None or _is_path(outputs[name]):
        return {other: values for other, values in outputs.items() if other != name}
    table = _by_frame(outputs[name])
    with np.errstate(invalid="ignore"):
        return {**outputs, name: table if _are_probabilities(table) else _log_softmax(table)}


CTC = Decoder(lambda outputs: _main(outputs) is not None, decode, recognises, raw=_raw)
