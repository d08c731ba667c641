"""Checks for the parts that users write, to call from their own tests."""
