"""Sides whose input and output code is the user's own, and of which we see only the results."""
