"""What to compute: a graph with its weights, preprocessing, decoder and labels."""
