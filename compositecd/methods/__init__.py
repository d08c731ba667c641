"""Methods, which nest. `auto.py` has the recipes that run by default."""
