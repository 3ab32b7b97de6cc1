"""Images and labels, as users bring them."""
