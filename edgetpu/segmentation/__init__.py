"""The engine for semantic segmenters."""
