"""From a model to a program for one machine."""
