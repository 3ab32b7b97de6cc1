"""`samesight run`: record what a model sees."""

from pathlib import Path
from typing import Any

from samesight.files import StrPath, check_writable
from samesight.inputs.images import Images, find_images
from samesight.models.loading import load_model
from samesight.pipeline import Pipeline
from samesight.results.store import save_results
from samesight.results.types import Results
from samesight.runners.choice import check_choice, target_for, with_streams


def run(
    model: Any,
    images: Images,
    *,
    on: str | None = None,
    out: StrPath | None = None,
    device: str | None = None,
    threads: int | None = None,
    streams: int | None = None,
    weights: StrPath | None = None,
    config: StrPath | None = None,
    **settings: Any,
) -> Results:
    """Run a model on images, and write the results to `out` if it is given.

    model: a Hugging Face id or folder, "module:function", an .onnx file, a Detectron2 config or zoo name, an
    .rcnn package, or a torch module.
    images: files, folders and globs. One that cannot be read or run is named in the results' `failures`.
    on: "RUNNER[:PRECISION]"; by default the fastest that this machine has.
    streams: how many images run at once; by default several where the runner can and there are many.
    config, settings: what the model does not say about itself, in a TOML file or as keywords.
    """
    if out:
        check_writable(Path(out))
    paths = find_images(images)
    if on:
        check_choice(on, device, threads)
    loaded = load_model(model, weights, config, settings)
    target = with_streams(target_for(loaded, on, device, threads), streams, len(paths))
    with Pipeline(loaded, target) as pipeline:
        pipeline.build(paths.values())
        results = pipeline.record(paths)
    if out:
        save_results(results, out)
    return results
