"""Whether two sets of results are the same. docs/verdict.md gives the method."""
