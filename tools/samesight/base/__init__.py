"""What any part may need: errors, files, URLs, limits, the cache, hardware and native libraries."""
