"""A line of text for each image."""
