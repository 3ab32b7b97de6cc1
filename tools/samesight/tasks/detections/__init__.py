"""Boxes, upright or rotated, with or without masks."""
