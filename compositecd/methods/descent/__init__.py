"""`Descent`: a selector and an update rule in the one coordinate loop."""
