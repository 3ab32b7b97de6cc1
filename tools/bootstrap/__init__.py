"""Set-up behind tools/run, tools/test and tools/dev.

It runs before anything is installed, so it keeps to the standard library of Python 3.10.
"""
