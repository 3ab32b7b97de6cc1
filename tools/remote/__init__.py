"""What tools/remote/grid does. Like bootstrap, it keeps to the standard library of Python 3.10."""
