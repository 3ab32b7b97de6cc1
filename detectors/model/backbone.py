"""ResNet or ResNeXt under a feature pyramid."""

from collections import OrderedDict
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F

from detectors.config.schema import BLOCKS, Config
from detectors.model.layers import Conv

_STAGES = (2, 3, 4, 5)


class Bottleneck(nn.Module):
    def __init__(self, channels: int, width: int, outputs: int, stride: int, config: Config) -> None:
        super().__init__()
        (first, second), norm = (stride, 1) if config.stride_in_1x1 else (1, stride), config.resnet_norm
        self.shortcut = Conv(channels, outputs, stride=stride, norm=norm) if channels != outputs else None
        self.conv1 = Conv(channels, width, stride=first, norm=norm, relu=True)
        self.conv2 = Conv(width, width, 3, stride=second, groups=config.groups, norm=norm, relu=True)
        self.conv3 = Conv(width, outputs, norm=norm, relu=True)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.conv3(self.conv2(self.conv1(x)), self.shortcut(x) if self.shortcut else x)
        return result


class ResNet(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        channels = config.stem_channels
        stem = Conv(3, channels, 7, stride=2, norm=config.resnet_norm, relu=True)
        self.stem = nn.Sequential(OrderedDict(conv1=stem))
        for index, count in enumerate(BLOCKS[config.depth]):
            blocks = nn.Sequential()
            for block in range(count):
                width = config.groups * config.bottleneck_channels << index
                outputs = config.res2_channels << index
                stride = 2 if index and not block else 1
                blocks.append(Bottleneck(channels, width, outputs, stride, config))
                channels = outputs
            self.add_module(f"res{_STAGES[index]}", blocks)

    def forward(self, images: Tensor) -> list[Tensor]:
        """res2 to res5."""
        stages = [F.max_pool2d(self.stem(images), 3, 2, 1)]
        for stage in _STAGES:
            stages.append(self.get_submodule(f"res{stage}")(stages[-1]))
        return stages[1:]


class TopLevels(nn.Module):
    """RetinaNet's p6 and p7, from res5."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.p6, self.p7 = Conv(channels, width, 3, stride=2), Conv(width, width, 3, stride=2)

    def forward(self, res5: Tensor) -> list[Tensor]:
        p6 = self.p6(res5)
        return [p6, self.p7(F.relu(p6))]


class Backbone(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.bottom_up = ResNet(config)
        width, norm = config.fpn_channels, config.fpn_norm
        channels = {stage: config.res2_channels << index for index, stage in enumerate(_STAGES)}
        self.stages = [stage for stage in _STAGES if 2**stage in config.strides]
        for stage in self.stages:
            self.add_module(
                f"fpn_lateral{stage}", Conv(channels[stage], width, norm=norm, coarse_residual=True)
            )
            self.add_module(f"fpn_output{stage}", Conv(width, width, 3, norm=norm))
        self.top_block = TopLevels(channels[5], width) if config.architecture == "retinanet" else None

    def pyramid(self, stages: Sequence[Tensor]) -> list[Tensor]:
        """The five levels, from res2 to res5."""
        levels: list[Tensor] = []
        merged = None
        for stage, features in zip(reversed(self.stages), reversed(stages), strict=False):
            merged = self.get_submodule(f"fpn_lateral{stage}")(features, merged)
            levels.insert(0, self.get_submodule(f"fpn_output{stage}")(merged))
        return levels + (self.top_block(stages[-1]) if self.top_block else [levels[-1][:, :, ::2, ::2]])

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.pyramid(self.bottom_up(images))
