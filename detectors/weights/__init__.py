"""Checkpoints: finding them, reading them without running their code, and fitting them to a model."""
