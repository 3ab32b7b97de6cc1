"""Building TensorRT engines, keeping them, and reading people's own."""
