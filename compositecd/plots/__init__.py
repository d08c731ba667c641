"""The figures of results, paths and cross-validation. They need the `plot` extra."""
