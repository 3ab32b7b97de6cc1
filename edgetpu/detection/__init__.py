"""The engine for SSDs."""
