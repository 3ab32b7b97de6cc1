"""Matching detections one to one, and weighing their differences."""
