"""From the features under a detection to its mask, or to its keypoints' heatmaps."""

from torch import Tensor, nn
from torch.nn import functional as F

from detectors.config.schema import Config
from detectors.model.layers import Conv, Doubling, WideDoubling


class MaskHead(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config, channels = config, config.fpn_channels
        for index in range(config.mask_convs):
            self.add_module(
                f"mask_fcn{index + 1}",
                Conv(channels, config.mask_channels, 3, norm=config.mask_norm, relu=True),
            )
            channels = config.mask_channels
        self.deconv = Doubling(channels, config.mask_channels)
        self.predictor = Conv(
            config.mask_channels, 1 if config.class_agnostic_masks else config.num_classes, exact=True
        )

    def forward(self, x: Tensor, classes: Tensor, fused: bool = False) -> Tensor:
        """The probabilities (N, 2 * side, 2 * side) for each one's own class, from (N, C, side, side).

        fused: compute no other class, in a way that only a compiler makes fast.
        """
        config, side = self.config, self.config.mask_pooler.resolution
        for index in range(config.mask_convs):
            x = self.get_submodule(f"mask_fcn{index + 1}")(x)
        # The predictor sees each pixel by itself, so they need not be in their places yet.
        x = self.deconv(x).permute(0, 2, 3, 1).reshape(-1, side, 4 * side, config.mask_channels)
        x = x.permute(0, 3, 1, 2)
        if config.class_agnostic_masks:
            logits: Tensor = self.predictor(x)
        elif fused:
            logits = self.predictor.chosen_outputs(x, classes)
        else:
            logits = self.predictor(x).gather(1, classes.view(-1, 1, 1, 1).expand(-1, 1, side, 4 * side))
        return logits.reshape(-1, side, side, 2, 2).transpose(2, 3).reshape(-1, 2 * side, 2 * side).sigmoid()


class KeypointHead(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config, channels = config, config.fpn_channels
        for index, outputs in enumerate(config.keypoint_channels):
            self.add_module(f"conv_fcn{index + 1}", Conv(channels, outputs, 3, relu=True))
            channels = outputs
        self.score_lowres = WideDoubling(channels, config.num_keypoints)

    def forward(self, x: Tensor) -> Tensor:
        """The logits (N, keypoints, 4 * side, 4 * side), from (N, C, side, side)."""
        keypoints, side = self.config.num_keypoints, self.config.keypoint_pooler.resolution
        for layer in self.children():
            x = layer(x)
        x = x.permute(0, 2, 3, 1).reshape(-1, side, side, 2, 2, keypoints).permute(0, 5, 1, 3, 2, 4)
        return F.interpolate(x.reshape(-1, keypoints, 2 * side, 2 * side), scale_factor=2.0, mode="bilinear")
