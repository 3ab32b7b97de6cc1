"""pycoral's adapters. They take the interpreter of `make_interpreter`, or one of TFLite's own."""
