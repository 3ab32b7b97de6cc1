"""Running an engine on a GPU, or its graph on the CPU."""
