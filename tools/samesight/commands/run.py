"""`samesight run`: record what a model sees."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from samesight.base.files import StrPath
from samesight.base.limits import check_model_sizes
from samesight.base.reading import planning
from samesight.core.result_file import sidecar_path
from samesight.core.results import Results
from samesight.datasets.journal import Journal
from samesight.datasets.parts import images_that_fit, in_memory
from samesight.datasets.running import record, record_side
from samesight.diagnosis.stability import with_stability
from samesight.inputs.images import Images
from samesight.inputs.sources import find_anywhere, sources_of
from samesight.runners.choice import check_choice
from samesight.sides.pipeline import Pipeline
from samesight.sides.side import Job
from samesight.tasks.store import check_saveable, save_results


def run(
    model: Any,
    images: Images,
    *,
    on: str | None = None,
    out: StrPath | None = None,
    device: str | None = None,
    threads: int | None = None,
    streams: int | None = None,
    batch: int | None = None,
    ray: str | None = None,
    timeout: float | None = None,
    weights: StrPath | None = None,
    config: StrPath | None = None,
    **settings: Any,
) -> Results:
    """Run a model on images, and write the results to `out` if it is given.

    Results go to the disk as they come, and the same call goes on from where one was interrupted.

    model: a Hugging Face id or folder, "module:function", an .onnx file, a Detectron2 config or zoo name, an
    .rcnn package, or a torch module. Or a program: "predict:app.py:detect", "cmd:./app {images} {out}" or a callable.
    images: files, folders, globs and fsspec URLs. One that cannot be read or run is named in the results' `failures`.
    on: "RUNNER[:PRECISION]"; by default the fastest that this machine has.
    streams: how many images run at once; by default several where the runner can and there are many.
    batch: how many images are in one input. A model with a fixed batch has that many.
    ray: "local", "auto" or the address of a Ray cluster to spread the images over.
    timeout: the seconds that one call of a "cmd:" side may take.
    config, settings: preprocessing and decoding that the model does not state, in a TOML file or as keywords.
    """
    check_model_sizes(model, weights)
    if out:
        check_saveable(out)
    sources = sources_of(images)
    files = find_anywhere(sources)
    job = Job(
        model=model,
        weights=weights,
        config=config,
        settings=settings,
        on=on,
        device=device,
        threads=threads,
        streams=streams,
        batch=batch,
        timeout=timeout,
    )
    job.check_options(ray)
    if on and not ray:
        check_choice(on, device, threads)
    planned = {"--out": out, "--out's sidecar": out and sidecar_path(Path(out))}
    with planning(planned), Journal(job.facts("run", sources)) as journal, ExitStack() as stack:
        if ray:
            from samesight.datasets.actors import ClusterCrew
            from samesight.datasets.cluster import connected

            # Its workers write the output's text too.
            stack.enter_context(connected(ray, job))
            with ClusterCrew(job, ["run"], files) as crew:
                [recording] = record(crew, files, journal)
        else:
            with job.port(len(files)) as side:
                recording = record_side(side, files, journal, "run")
                if isinstance(side, Pipeline):
                    recording = recording._replace(results=with_stability(recording.results, side, files))
        results = recording.results if images_that_fit(recording) else in_memory(recording.results)
        if out:
            save_results(results, out)
    return results
