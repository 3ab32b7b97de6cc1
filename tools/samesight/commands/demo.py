"""`samesight demo`: a real detector, as a sound port and in an app with a fault."""

import logging
from pathlib import Path
from typing import NamedTuple

from samesight.base.errors import require
from samesight.base.files import StrPath, check_writable, write_files
from samesight.commands.check import check, timed
from samesight.core.findings import Status
from samesight.core.verdict import Verdict
from samesight.inputs.images import find_images
from samesight.inputs.photographs import photographs
from samesight.judge import judge
from samesight.models.hugging_face import quietly
from samesight.models.loading import load_model
from samesight.reports.html import page
from samesight.runners.choice import fastest_target, named_target, reference_target
from samesight.sides.pipeline import Pipeline

_log = logging.getLogger("samesight")
MODEL = "facebook/detr-resnet-50"
TITLES = ("The port as it should be", "A small app around the model, with one mistake")


class Demo(NamedTuple):
    sound: Verdict
    faulty: Verdict

    @property
    def as_expected(self) -> bool:
        return self.sound.same and self.faulty.status is Status.DIFFERENT


def demo(
    *,
    html: StrPath | None = None,
    on: str | None = None,
    device: str | None = None,
    threads: int | None = None,
    model: StrPath = MODEL,
) -> Demo:
    """Check DETR on the fastest runner against eager PyTorch, and then an app that feeds it BGR.

    model: a folder with a copy of DETR, for a machine that cannot download it.
    """
    if html:
        check_writable(Path(html))
    paths = find_images(photographs())
    target = named_target(on, device, threads) if on else None
    _log.info("Loading %s", model)
    loaded = load_model(model, None, None, {})
    target = target or fastest_target(loaded.graph, device, threads)
    _log.info("Running %d photographs in eager PyTorch", len(paths))
    with Pipeline(loaded, reference_target(loaded.graph, target)) as pipeline:
        reference = pipeline.record(paths, warm_up=True)
    _log.info("Running them on %s", target)
    with Pipeline(loaded, target) as pipeline:
        pipeline.build(paths.values())
        sound = timed(judge(reference, pipeline.record(paths, warm_up=True)))
    # Only now, since it imports torch.
    from samesight.commands import demo_app

    _log.info("Checking the app in %s", demo_app.__file__)
    with quietly(require("transformers", "demo")):
        app = demo_app.App(str(model))
    verdicts = Demo(sound, check(model, photographs(), against=app.detect, threads=threads))
    if html:
        write_files({Path(html): page(dict(zip(TITLES, verdicts, strict=True)))})
    return verdicts
