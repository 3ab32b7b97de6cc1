"""What a model saw, in the original images' pixels, and the files that hold it."""
