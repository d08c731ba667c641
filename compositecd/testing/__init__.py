"""Checks for the parts that users write, to call from their own tests."""

from compositecd.testing.methods import check_selector, check_update

__all__ = ["check_selector", "check_update"]
