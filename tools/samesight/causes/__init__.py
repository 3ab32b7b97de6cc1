"""Why a port differs. docs/causes.md describes the method."""
