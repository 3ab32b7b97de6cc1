"""Detectron2's side of parity.py. In each case's folder it saves a checkpoint and what every stage gave."""

import sys
from pathlib import Path
from typing import Any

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


def _stages(cfg: Any, model: Any, pictures: list[Tensor]) -> dict[str, Any]:
    heads, rpn = model.roi_heads, model.proposal_generator
    watched = {
        "bottom_up": model.backbone.bottom_up,
        "pyramid": model.backbone,
        "rpn_head": rpn.rpn_head,
        "rpn": rpn,
        "pooled": heads.box_pooler,
        "predictions": heads.box_predictor,
    }
    seen: dict[str, Any] = {}
    for name, module in watched.items():
        module.register_forward_hook(lambda _, inputs, output, name=name: seen.update({name: output}))
    inputs = _inputs(cfg, pictures)
    found = model.inference(inputs, do_postprocess=False)
    proposals = [each.proposal_boxes.tensor for each in seen["rpn"][0]]
    counts = [len(boxes) for boxes in proposals]
    most_proposals, most_detections = cfg.MODEL.RPN.POST_NMS_TOPK_TEST, cfg.TEST.DETECTIONS_PER_IMAGE
    stages = {
        "normalised": model.preprocess_image(inputs).tensor,
        **seen["bottom_up"],
        **seen["pyramid"],
        "objectness": torch.cat([level.flatten(1) for level in seen["rpn_head"][0]], 1),
        "anchor offsets": torch.cat([level.flatten(1) for level in seen["rpn_head"][1]], 1),
        "proposals": _stacked(proposals, most_proposals),
        "proposed": _stacked([torch.ones(count, dtype=torch.bool) for count in counts], most_proposals),
        "pooled": _stacked(seen["pooled"].split(counts), most_proposals),
        "class logits": _stacked(seen["predictions"][0].split(counts), most_proposals),
        "box offsets": _stacked(seen["predictions"][1].split(counts), most_proposals),
        "boxes": _stacked([each.pred_boxes.tensor for each in found], most_detections),
        "scores": _stacked([each.scores for each in found], most_detections),
        "classes": _stacked([each.pred_classes for each in found], most_detections),
    }
    if cfg.MODEL.MASK_ON:
        stages["masks"] = _stacked([each.pred_masks[:, 0] for each in found], most_detections)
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
