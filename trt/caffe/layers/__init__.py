"""One function for each type of Caffe layer: it takes a `Call` and gives the top, or a list of tops."""
