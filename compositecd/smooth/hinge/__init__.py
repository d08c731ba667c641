"""The hinge SVM: its dual, and a smoothed primal that finds a start for it."""
