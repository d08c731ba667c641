"""Cross-validation along a path."""
