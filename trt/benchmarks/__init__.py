"""Programs that measure the predictor."""
