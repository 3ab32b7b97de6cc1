"""An int8 file that stands alone. docs/repair.md has the method."""
