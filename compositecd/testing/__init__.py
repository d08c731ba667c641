"""Checks for the parts that users write, to call from their own tests."""

from compositecd.testing.losses import check_loss
from compositecd.testing.methods import check_selector, check_update
from compositecd.testing.penalties import check_penalty
from compositecd.testing.smooth import check_smooth

__all__ = ["check_loss", "check_penalty", "check_selector", "check_smooth", "check_update"]
