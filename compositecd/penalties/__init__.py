"""The separable part h."""
