"""The engine for any model."""
