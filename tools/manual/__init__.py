"""Builds the manual, and tests it."""
