"""The detectors as models of the samesight command. Its table of formats names these modules."""
