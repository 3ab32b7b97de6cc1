"""The operators against mmcv and Detectron2. docs/speed.md and docs/rotated.md have the figures."""
