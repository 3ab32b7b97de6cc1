"""From an image to its detections, in one call."""

from typing import Any

from detectors.compiler.module import CompiledModel
from detectors.compiler.package import ranges_for
from detectors.compiler.target import detect_target
from detectors.instances import Instances
from detectors.loading import load_model
from detectors.postprocessing import postprocess
from detectors.preprocessing import as_picture, preprocess
from samesight import SamesightError
from samesight.plugin import StrPath


class Predictor:
    def __init__(
        self,
        config: Any,
        weights: StrPath | None = None,
        *,
        precision: str | None = None,
        device: str | None = None,
        calibration: Any = None,
        rle: bool = False,
    ) -> None:
        """Compiles the architecture the first time that this machine meets it.

        config, weights: as for `load_model`. `config` may also be a compiled model, which is used as it is.
        precision, device: as for `detect_target`. calibration: as for `compile_model`. rle: as for `postprocess`.
        """
        self.rle = rle
        if isinstance(config, CompiledModel):
            if weights or precision or device or calibration is not None:
                raise SamesightError(
                    "a compiled model has its weights, precision and device. Leave those out."
                )
            self.model = config
            return
        target = detect_target(precision or "fp32", device)
        model = load_model(config, weights)
        self.model = CompiledModel(
            model.config, target, model.state_dict(), ranges_for(model, target, calibration)
        )

    def __call__(self, image: Any) -> Instances:
        """image: a file, a Pillow image, or a uint8 array or tensor in BGR, as OpenCV reads it."""
        picture = as_picture(image)
        inputs = preprocess(picture, self.model.config)
        [found] = postprocess(self.model(*inputs), inputs.sizes, picture, rle=self.rle)
        return found
