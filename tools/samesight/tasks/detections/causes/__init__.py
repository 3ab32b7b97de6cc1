"""Fixes for faults in boxes, scores, masks and thresholds."""
