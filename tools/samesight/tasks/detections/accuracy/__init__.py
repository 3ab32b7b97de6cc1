"""Both sides' COCO AP."""
