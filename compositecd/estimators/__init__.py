"""scikit-learn estimators. They need the `sklearn` extra."""
