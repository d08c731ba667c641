"""Rules for how to move a coordinate or block."""
