"""`Refinement`: Newton steps from compensated gradients."""
