"""The operators that torch lacks, for each device."""
