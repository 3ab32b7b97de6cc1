"""Programs that measure the engines, and check them against other libraries."""
