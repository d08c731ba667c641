"""Figures. They need the `plot` extra."""
