"""A probability for each class."""
