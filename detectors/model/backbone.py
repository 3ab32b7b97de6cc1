"""ResNet under a feature pyramid."""

from collections import OrderedDict
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F

from detectors.config.schema import BLOCKS, Config
from detectors.model.layers import Conv

_STAGES = (2, 3, 4, 5)


class Bottleneck(nn.Module):
    def __init__(self, channels: int, width: int, outputs: int, stride: int, stride_in_1x1: bool) -> None:
        super().__init__()
        first, second = (stride, 1) if stride_in_1x1 else (1, stride)
        self.shortcut = Conv(channels, outputs, stride=stride, norm=True) if channels != outputs else None
        self.conv1 = Conv(channels, width, stride=first, norm=True, relu=True)
        self.conv2 = Conv(width, width, 3, stride=second, norm=True, relu=True)
        self.conv3 = Conv(width, outputs, norm=True, relu=True)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.conv3(self.conv2(self.conv1(x)), self.shortcut(x) if self.shortcut else x)
        return result


class ResNet(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        channels = config.stem_channels
        self.stem = nn.Sequential(OrderedDict(conv1=Conv(3, channels, 7, stride=2, norm=True, relu=True)))
        for index, count in enumerate(BLOCKS[config.depth]):
            blocks = nn.Sequential()
            for block in range(count):
                width, outputs = config.bottleneck_channels << index, config.res2_channels << index
                stride = 2 if index and not block else 1
                blocks.append(Bottleneck(channels, width, outputs, stride, config.stride_in_1x1))
                channels = outputs
            self.add_module(f"res{_STAGES[index]}", blocks)

    def forward(self, images: Tensor) -> list[Tensor]:
        """res2 to res5."""
        stages = [F.max_pool2d(self.stem(images), 3, 2, 1)]
        for stage in _STAGES:
            stages.append(self.get_submodule(f"res{stage}")(stages[-1]))
        return stages[1:]


class Backbone(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.bottom_up = ResNet(config)
        width, norm = config.fpn_channels, config.fpn_norm
        for index, stage in enumerate(_STAGES):
            lateral = Conv(config.res2_channels << index, width, norm=norm, coarse_residual=True)
            self.add_module(f"fpn_lateral{stage}", lateral)
            self.add_module(f"fpn_output{stage}", Conv(width, width, 3, norm=norm))

    def pyramid(self, stages: Sequence[Tensor]) -> list[Tensor]:
        """p2 to p6, from res2 to res5."""
        levels: list[Tensor] = []
        merged = None
        for stage, features in reversed(list(zip(_STAGES, stages, strict=True))):
            merged = self.get_submodule(f"fpn_lateral{stage}")(features, merged)
            levels.insert(0, self.get_submodule(f"fpn_output{stage}")(merged))
        return [*levels, levels[-1][:, :, ::2, ::2]]

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.pyramid(self.bottom_up(images))
