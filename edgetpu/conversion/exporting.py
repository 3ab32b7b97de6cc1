"""A torch module as a float .tflite model that takes RGB or gray pixels from 0 to 1, with the channels last."""

import tempfile
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from samesight import SamesightError
from samesight.plugin import Settings, explained, require
from samesight.plugin.system import quiet
from samesight.plugin.torch import as_arrays
from samesight.plugin.vision import choice, place, yolo


class FromPixels(nn.Module):
    """With the normalisation inside, the quantised model takes a camera's bytes, as Coral's own models do."""

    def __init__(self, module: nn.Module, settings: Settings) -> None:
        super().__init__()
        self.module, self.original = module, settings
        if settings.size is None or settings.resize in ("none", "short-side"):
            raise SamesightError("a .tflite model takes images of one size. Add --size and --resize stretch.")
        self.size, mean, std = settings.size, torch.tensor(settings.mean), torch.tensor(settings.std)
        self.gain, self.offset = 255 / settings.scale / std, -mean / std
        self.example = torch.rand(
            1, self.size.height, self.size.width, 1 if settings.channels == "gray" else 3
        )
        self.decoder = settings.decoder
        if self.decoder == "auto":
            with torch.no_grad(), explained("the model fails", "Check --size, --channels and --layout."):
                self.decoder = choice.choose(
                    as_arrays(self(self.example)), place(self.size, settings), settings
                )

    @property
    def settings(self) -> Settings:
        """Those of the model that this makes."""
        channels = "rgb" if self.original.channels == "bgr" else self.original.channels
        plain = replace(self.original, scale=255.0, mean=(0.0,), std=(1.0,))
        return replace(plain, layout="nhwc", channels=channels, decoder=self.decoder)

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        if self.original.channels == "bgr":
            image = torch.cat([image[..., 2:], image[..., 1:2], image[..., :1]], dim=3)
        image = image * self.gain + self.offset
        outputs = self.module(image.permute(0, 3, 1, 2) if self.original.layout == "nchw" else image)
        return {name: self._as_tflite_has_it(values) for name, values in outputs.items()}

    def _as_tflite_has_it(self, values: Tensor) -> Tensor:
        is_yolo = self.decoder.startswith("yolo")
        if values.ndim == 3 and is_yolo:
            # One int8 scale cannot serve both pixels and scores.
            return values * torch.from_numpy(1 / yolo.box_units(self.decoder, values.shape, self.size))
        if values.ndim == 4 and (
            is_yolo or (self.decoder == "segmentation" and self.original.layout == "nchw")
        ):
            return values.permute(0, 2, 3, 1)
        return values


def exported(module: FromPixels, name: str) -> bytes:
    with quiet(), tempfile.TemporaryDirectory() as folder:
        litert_torch = require("litert_torch", "litert-torch")
        path = Path(folder, "float.tflite")
        with explained(
            f"litert-torch cannot convert {name}", "It must pass torch.export, with fixed shapes."
        ):
            litert_torch.convert(module.eval(), (module.example,)).export(str(path))
        return path.read_bytes()
