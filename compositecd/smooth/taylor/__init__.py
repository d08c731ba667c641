"""g to second order at one point, as accurately as float64 allows."""
