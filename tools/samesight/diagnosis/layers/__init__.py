"""The first layer at which a port departs."""
