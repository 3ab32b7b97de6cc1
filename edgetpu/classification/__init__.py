"""The engine for classifiers."""
