"""Helpers that programs written for Coral's package import."""
