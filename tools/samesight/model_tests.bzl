"""Test targets."""

def model_tests():
    pass
