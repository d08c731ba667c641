"""The figures of a comparison. They need the `plot` extra."""
