"""Losses for linear models."""
