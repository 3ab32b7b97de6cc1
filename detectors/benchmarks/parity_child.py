"""Detectron2's side of parity.py. In each case's folder it saves a checkpoint and what every stage gave."""

import copy
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from detectron2 import model_zoo
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.config import get_cfg
from detectron2.data.transforms import ResizeShortestEdge
from detectron2.modeling import build_model
from detectron2.modeling.postprocessing import detector_postprocess
from detectron2.utils.file_io import PathManager
from torch import Tensor
from torch.nn import functional as F


def _stacked(parts: list[Tensor], rows: int) -> Tensor:
    return torch.stack([F.pad(part, (0, 0) * (part.ndim - 1) + (0, rows - len(part))) for part in parts])


def _inputs(cfg: Any, pictures: list[Tensor]) -> list[dict[str, Tensor]]:
    """As DefaultPredictor makes them."""
    resize = ResizeShortestEdge([cfg.INPUT.MIN_SIZE_TEST] * 2, cfg.INPUT.MAX_SIZE_TEST)
    ordered = [(picture.flip(2) if cfg.INPUT.FORMAT == "RGB" else picture).numpy() for picture in pictures]
    resized = [resize.get_transform(pixels).apply_image(pixels) for pixels in ordered]
    return [{"image": torch.as_tensor(pixels.astype("float32").transpose(2, 0, 1))} for pixels in resized]


def _watch(modules: dict[str, Any]) -> dict[str, list[Any]]:
    """By name, the inputs and output of each call from now on."""
    seen: dict[str, list[Any]] = {name: [] for name in modules}
    for name, module in modules.items():
        module.register_forward_hook(lambda _, *call, name=name: seen[name].append(copy.deepcopy(call)))
    return seen


def _heads(model: Any) -> dict[str, Any]:
    if hasattr(model, "head"):
        return {"head": model.head}
    predictors = model.roi_heads.box_predictor
    return {
        "rpn_head": model.proposal_generator.rpn_head,
        "pooler": model.roi_heads.box_pooler,
        **{
            f"predictor {stage}": predictor
            for stage, predictor in enumerate(
                predictors if isinstance(predictors, Iterable) else [predictors]
            )
        },
    }


def _of_rcnn(cfg: Any, seen: dict[str, list[Any]]) -> dict[str, Tensor]:
    [(_, (objectness, offsets))], most = seen["rpn_head"], cfg.MODEL.RPN.POST_NMS_TOPK_TEST
    stages = {
        "objectness": torch.cat([level.flatten(1) for level in objectness], 1),
        "anchor offsets": torch.cat([level.flatten(1) for level in offsets], 1),
    }
    for stage, ((_, proposals), pooled) in enumerate(seen["pooler"]):
        counts, [(_, (logits, offsets))] = [len(boxes) for boxes in proposals], seen[f"predictor {stage}"]
        stages["proposed"] = _stacked([torch.ones(count, dtype=torch.bool) for count in counts], most)
        stages[f"proposals {stage}"] = _stacked([boxes.tensor for boxes in proposals], most)
        for name, values in (("pooled", pooled), ("class logits", logits), ("box offsets", offsets)):
            stages[f"{name} {stage}"] = _stacked(values.split(counts), most)
    return stages


def _of_retinanet(cfg: Any, seen: dict[str, list[Any]]) -> dict[str, Tensor]:
    [(_, (logits, offsets))] = seen["head"]
    return {
        f"{name} of level {level}": values.permute(0, 2, 3, 1).reshape(len(values), -1, length)
        for name, levels, length in (
            ("class logits", logits, cfg.MODEL.RETINANET.NUM_CLASSES),
            ("box offsets", offsets, 4),
        )
        for level, values in enumerate(levels)
    }


def _unscaled(model: Any, inputs: list[dict[str, Tensor]]) -> list[Any]:
    """The detections in the resized images' pixels."""
    if not hasattr(model, "head"):
        return list(model.inference(inputs, do_postprocess=False))
    # RetinaNet has no switch for this.
    with mock.patch(
        "detectron2.modeling.meta_arch.dense_detector.detector_postprocess", lambda found, *_: found
    ):
        found = [each["instances"] for each in model(inputs)]
    for each in found:
        each.pred_boxes.clip(each.image_size)
    return found


def _stages(cfg: Any, model: Any, pictures: list[Tensor]) -> dict[str, Any]:
    seen = _watch({"bottom_up": model.backbone.bottom_up, "pyramid": model.backbone} | _heads(model))
    inputs = _inputs(cfg, pictures)
    found, most = _unscaled(model, inputs), cfg.TEST.DETECTIONS_PER_IMAGE
    stages = {
        "normalised": model.preprocess_image(inputs).tensor,
        **seen["bottom_up"][0][1],
        **seen["pyramid"][0][1],
        **(_of_retinanet if "head" in seen else _of_rcnn)(cfg, seen),
        "boxes": _stacked([each.pred_boxes.tensor for each in found], most),
        "scores": _stacked([each.scores for each in found], most),
        "classes": _stacked([each.pred_classes for each in found], most),
    }
    if cfg.MODEL.MASK_ON:
        stages["masks"] = _stacked([each.pred_masks[:, 0] for each in found], most)
    if cfg.MODEL.KEYPOINT_ON:
        stages["heatmaps"] = _stacked([each.pred_keypoint_heatmaps for each in found], most)
    final = [
        detector_postprocess(each, *picture.shape[:2]) for each, picture in zip(found, pictures, strict=True)
    ]
    stages["final"] = [
        {name: getattr(values, "tensor", values) for name, values in each.get_fields().items()}
        for each in final
    ]
    return stages


def _record(folder: Path) -> None:
    case = torch.load(folder / "case.pt")
    cfg = get_cfg()
    cfg.merge_from_file(
        model_zoo.get_config_file(f"{case['zoo']}.yaml") if case["zoo"] else str(folder / "ours.yaml")
    )
    cfg.merge_from_list(["MODEL.DEVICE", "cpu", *case["overrides"]])
    model = build_model(cfg).eval()
    model.load_state_dict(case["weights"])
    DetectionCheckpointer(model, str(folder)).save("checkpoint", iteration=1)
    (folder / "dumped.yaml").write_text(cfg.dump())
    with torch.no_grad():
        torch.save(_stages(cfg, model, case["pictures"]), folder / "stages.pt")


def _record_zoo(folder: Path) -> None:
    """Where its configs are, and its checkpoints' addresses."""
    configs = Path(model_zoo.get_config_file("Base-RCNN-FPN.yaml")).parent
    names = model_zoo.model_zoo._ModelZooUrls.CONFIG_PATH_TO_URL_SUFFIX
    urls = {name: model_zoo.get_checkpoint_url(f"{name}.yaml") for name in names}
    torch.save({"configs": str(configs), "urls": urls}, folder / "zoo.pt")


if __name__ == "__main__":
    PathManager.set_logging(False)
    root = Path(sys.argv[1])
    _record_zoo(root)
    for path in sorted(root.glob("*/case.pt")):
        _record(path.parent)
