"""Checks of the package as users install it. The long ones download what they need."""
