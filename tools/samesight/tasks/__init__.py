"""A folder for each kind of result: how it is stored, judged, fixed and drawn."""
