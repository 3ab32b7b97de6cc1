"""COCO AP of both sides, for people who have labels. It has no say in the verdict."""
