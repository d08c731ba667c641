"""Ways to drive the engine: a named method as it is, or the pieces that `auto` composes."""
