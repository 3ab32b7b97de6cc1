"""Faster and Mask R-CNN as plain modules. Their tensors have Detectron2's names, so its checkpoints load as they are."""
