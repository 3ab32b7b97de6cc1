"""Finding the layer at which a port starts to differ."""
