"""How keypoints are measured, judged and drawn, whether they are on detections or alone."""
