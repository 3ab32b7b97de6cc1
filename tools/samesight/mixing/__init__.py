"""Mixes of precisions: the plan that names one, and the search for the fastest that sees the same."""
