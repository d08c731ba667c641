"""The smooth part g."""
