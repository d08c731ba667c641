"""`ProxNewton`, and its quadratic models of g."""
