"""Linear models: the mean of a loss of z = Xx + intercept + offset."""
