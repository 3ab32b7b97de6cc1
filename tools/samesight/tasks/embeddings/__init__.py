"""A vector for each image, whose direction says what the image is like."""
