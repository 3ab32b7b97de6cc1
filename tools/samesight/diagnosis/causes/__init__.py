"""Guesses at a fault, each applied and judged again."""
