"""Where a model runs, and at what precision."""
