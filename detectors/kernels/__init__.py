"""The C++ kernels, and their binding."""
