"""Checks for every commit: against recorded results, under Bazel or pytest, and against recorded times."""
