"""What `Descent` can add to a selector and an update rule."""
