"""Seeded random problems with awkward scales and ranks, against an independent check."""
