"""Linear models whose loss joins several outputs, or several rows."""
