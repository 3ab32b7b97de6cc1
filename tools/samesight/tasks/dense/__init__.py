"""A value for each pixel: depth, a matte or a map of text, or an image."""
