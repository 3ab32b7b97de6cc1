"""Why two sides differ, and what to do about it."""
