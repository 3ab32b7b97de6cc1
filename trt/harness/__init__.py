"""Caffe, UFF and engine files as models, and TensorRT as a runner, of the `samesight` command."""
