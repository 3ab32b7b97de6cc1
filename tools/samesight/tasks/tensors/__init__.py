"""A model's outputs as they are."""
