"""Runs over whole data sets: kept on disk as they go, resumed, spread over a cluster and judged in parts."""
