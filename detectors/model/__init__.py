"""The detectors as plain modules. Their tensors have the names that Detectron2's checkpoints use."""
