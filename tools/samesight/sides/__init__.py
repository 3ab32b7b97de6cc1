"""What turns images into results."""
