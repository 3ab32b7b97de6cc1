"""The CPU's kernels: C++ over pointers and shapes, and their binding."""
