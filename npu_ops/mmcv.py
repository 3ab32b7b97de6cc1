"""The operators under the names and arguments of `mmcv.ops`."""

from torch import Tensor, nn

from npu_ops import iou, nms, roi_align
from npu_ops.adapting import OutputSize, pooled_size, their_threshold
from npu_ops.arguments import BadArgument, described_by
from npu_ops.iou import diff_iou_rotated_2d

__all__ = ["RoIAlignRotated", "box_iou_rotated", "diff_iou_rotated_2d", "nms_rotated", "roi_align_rotated"]


def box_iou_rotated(
    bboxes1: Tensor, bboxes2: Tensor, mode: str = "iou", aligned: bool = False, clockwise: bool = True
) -> Tensor:
    return iou.box_iou_rotated(bboxes1, bboxes2, mode, aligned, clockwise)


def nms_rotated(
    dets: Tensor, scores: Tensor, iou_threshold: float, labels: Tensor | None = None, clockwise: bool = True
) -> tuple[Tensor, Tensor]:
    return nms.nms_rotated(dets, scores, their_threshold(dets, iou_threshold), labels, clockwise)


def roi_align_rotated(
    input: Tensor,
    rois: Tensor,
    output_size: OutputSize,
    spatial_scale: float,
    sampling_ratio: int = 0,
    aligned: bool = True,
    clockwise: bool = False,
) -> Tensor:
    return roi_align.roi_align_rotated(
        input, rois, spatial_scale, max(sampling_ratio, 0), *pooled_size(output_size), aligned, clockwise
    )


class RoIAlignRotated(nn.Module):
    def __init__(
        self,
        output_size: OutputSize | None = None,
        spatial_scale: float | None = None,
        sampling_ratio: int = 0,
        aligned: bool = True,
        clockwise: bool = False,
        *,
        out_size: OutputSize | None = None,
        sample_num: int | None = None,
    ) -> None:
        """out_size, sample_num: the older names of the first and third, which MMRotate's configs use."""
        super().__init__()
        size = output_size if out_size is None else out_size
        if size is None or spatial_scale is None:
            raise BadArgument("RoIAlignRotated needs output_size and spatial_scale. Give both.")
        self.output_size, self.spatial_scale = pooled_size(size), float(spatial_scale)
        self.sampling_ratio = int(sampling_ratio if sample_num is None else sample_num)
        self.aligned, self.clockwise = aligned, clockwise

    def forward(self, input: Tensor, rois: Tensor) -> Tensor:
        return roi_align_rotated(
            input,
            rois,
            self.output_size,
            self.spatial_scale,
            self.sampling_ratio,
            self.aligned,
            self.clockwise,
        )

    def extra_repr(self) -> str:
        return described_by(self, "output_size", "spatial_scale", "sampling_ratio", "aligned", "clockwise")
