"""A folder for the path of another Python, which must find nothing else of ours there."""
