"""What `compare` is made of: the methods' names, f*, the recorded runs and the report."""
