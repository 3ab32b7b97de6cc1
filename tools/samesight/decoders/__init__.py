"""From a model's raw outputs to a result in the original image's pixels.

Every decoder keeps NaN in its result, so that the verdict sees an overflow and not just fewer detections.
"""
