"""Causes inside the network, each shown by running a copy of the port in which it is undone."""
