"""Whether a side gives one answer to one input. Where it does not, no comparison with it says anything of the port."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np

from samesight.base.errors import SamesightError
from samesight.core.ids import ImageId
from samesight.core.noise import Noise
from samesight.core.results import Results
from samesight.core.task import task_of
from samesight.core.verdict import Verdict
from samesight.core.words import count_of
from samesight.datasets.keeping import Kept
from samesight.datasets.packing import pack
from samesight.diagnosis.causes.instability import marked_random, marked_unstable
from samesight.inputs.images import ImageFile
from samesight.judge import judge
from samesight.models.types import OnnxGraph, TorchGraph
from samesight.sides.failures import Failure
from samesight.sides.pipeline import Pipeline, Seen

_MOST_IMAGES, _SHARE = 3, 10
# Past this, a second copy of the model costs too much time and memory.
_MOST_REOPENED_BYTES = 500_000_000
_RANDOM_OPERATORS = ("Random", "Bernoulli", "Multinomial", "Dropout")


def with_stability(
    results: Results,
    pipeline: Pipeline,
    files: Mapping[ImageId, ImageFile],
    keys: Sequence[ImageId] | None = None,
) -> Results:
    """The pipeline's results, in which an image has failed if running it again gives another answer.

    keys: the images to try. By default one in ten, and three at most.
    """
    if keys is None:
        keys = list(results.by_image)[:: max(_SHARE, len(results.by_image) // _MOST_IMAGES)]
    keys = [key for key in keys if key in results.by_image and key in files][:_MOST_IMAGES]
    generator = _generator_state(pipeline)
    for key, when, first, second in _answers(results, pipeline, files, keys):
        if not _differ(first, second, results.precision):
            continue
        found = f"{results.name} gave two answers to the image {key}, {when}."
        if _generator_state(pipeline) != generator or _has_random_operator(pipeline):
            return marked_random(results, found)
        return marked_unstable(results, key, found)
    return results


def with_sides_tried(
    verdict: Verdict,
    sides: Sequence[tuple[Results, Pipeline] | None],
    files: Mapping[ImageId, ImageFile],
    kept: Kept | None = None,
) -> Verdict:
    """sides: what each gave before the verdict brought them to common units. None for one that cannot be run."""
    keys = verdict.worst_first()[: 1 if verdict.same else _MOST_IMAGES] or None

    def tried(judged: Results, side: tuple[Results, Pipeline] | None) -> Results:
        if side is None:
            return judged
        own = with_stability(*side, files, keys)
        return replace(
            judged,
            failures={**judged.failures, **own.failures},
            notes=[*judged.notes, *own.notes[len(side[0].notes) :]],
        )

    # A reference that passed before has just repeated a kept result too.
    is_proven = kept is not None and kept.is_stable and verdict.same
    reference = tried(verdict.reference, None if is_proven else sides[0])
    candidate = tried(verdict.candidate, sides[1])
    if kept:
        kept.is_stable = (reference.failures, [*reference.notes]) == (
            verdict.reference.failures,
            [*verdict.reference.notes],
        )
    notes = dict.fromkeys((*verdict.notes, *reference.notes, *candidate.notes))
    return replace(verdict, reference=reference, candidate=candidate, notes=list(notes))


def _answers(
    results: Results, pipeline: Pipeline, files: Mapping[ImageId, ImageFile], keys: Sequence[ImageId]
) -> Iterator[tuple[ImageId, str, Seen, Seen | Failure]]:
    """Pairs of answers to one input, each with what came between them."""

    def seen_now(some: Iterable[ImageId]) -> dict[ImageId, Seen | Failure]:
        return {key: outcome for key in some for outcome in pipeline.see([files[key]])}

    if (pipeline.model.graph.batch or pipeline.target.batch) == 1:
        earlier = {key: Seen(results.by_image[key], results.images[key], 0) for key in keys}
    else:
        # What was recorded had other images beside it, and so was another input.
        earlier = {key: seen for key, seen in seen_now(keys).items() if isinstance(seen, Seen)}
        seen_now(list(files)[-1:])
    yield from ((key, "when it was run again", earlier[key], seen) for key, seen in seen_now(earlier).items())
    size = sum(path.stat().st_size for path in pipeline.model.files if path.is_file())
    if not (earlier and pipeline.runner.opens_quickly and size <= _MOST_REOPENED_BYTES):
        return
    threads = pipeline.target.threads // pipeline.target.streams
    other, anew = threads // 2 or 2, {}
    # That a second one cannot be built, as for lack of memory, says nothing of its answers.
    with suppress(SamesightError), _reopened(pipeline, other):
        pipeline.build(files[key] for key in earlier)
        anew = seen_now(earlier)
    when = f"on {count_of(threads, 'thread')} and, opened anew, on {other}"
    yield from ((key, when, earlier[key], seen) for key, seen in anew.items())


@contextmanager
def _reopened(pipeline: Pipeline, threads: int) -> Iterator[None]:
    """A kernel that reads memory which is not its own repeats itself, until the model is opened anew."""
    own = pipeline.runner
    with type(own)(own.graph, replace(own.target, threads=threads, streams=1), own.free_axes) as other:
        pipeline.runner = other
        try:
            yield
        finally:
            pipeline.runner = own


def _differ(first: Seen, second: Seen | Failure, precision: str | None) -> bool:
    """Another order of summing moves a last bit, which the precision's later roundings can raise to their own size."""
    if isinstance(second, Failure):
        return second.of_the_model
    if pack(first.result) == pack(second.result) and first.image.outputs == second.image.outputs:
        return False
    if _has_nan(first) and _has_nan(second):
        # A verdict can say only that, and NaN is some way even from itself.
        distance = task_of(first.result.kind).distance
        with np.errstate(all="ignore"):
            own = max(distance(seen.result, seen.result) for seen in (first, second))
            return distance(first.result, second.result) > (1 + own) / 2
    sides = [
        Results(by_image={0: seen.result}, images={0: seen.image}, precision=precision)
        for seen in (first, second)
    ]
    # Junk is no reference, so either answer takes that place.
    noise = Noise.stated(precision).bounded()
    return any(judge(*pair, noise=noise, max_loss=100).faults for pair in (sides, sides[::-1]))


def _has_nan(seen: Seen) -> bool:
    arrays, _ = task_of(seen.result.kind).to_arrays(seen.result)
    return any(values.dtype.kind == "f" and not np.isfinite(values).all() for values in arrays.values())


def _generator_state(pipeline: Pipeline) -> bytes:
    if not isinstance(pipeline.model.graph, TorchGraph):
        return b""
    torch, device = sys.modules["torch"], pipeline.target.device
    # Another runtime may have the GPU, beside a torch that cannot use one.
    on_gpu = device != "cpu" and torch.cuda.is_initialized()
    state = torch.cuda.get_rng_state(device) if on_gpu else torch.get_rng_state()
    return bytes(state.numpy())


def _has_random_operator(pipeline: Pipeline) -> bool:
    graph = pipeline.model.graph
    path = graph.path if isinstance(graph, OnnxGraph) else pipeline.runner.build_path
    if path is not None and (isinstance(graph, OnnxGraph) or path.suffix == ".onnx"):
        from samesight.onnx_tools.files import read_onnx

        with suppress(SamesightError):
            nodes = read_onnx(path, with_weights=False).graph.node
            # A Dropout without its third input, the mode, does nothing.
            active = (node.op_type for node in nodes if node.op_type != "Dropout" or len(node.input) > 2)
            return any(kind.startswith(_RANDOM_OPERATORS) for kind in active)
    return False
