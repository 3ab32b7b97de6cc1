"""What the Caffe and UFF importers share."""
