"""Tests that what users wrote for a release, and stored with it, keeps working."""
