"""Measurements of `samesight repair`."""
