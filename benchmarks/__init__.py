"""Races between compositecd and specialised solvers. See README.md in this folder."""
