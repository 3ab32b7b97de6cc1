"""The keypoints of one object in each image."""
