"""The Newton steps that `SubspaceNewton` asks a subproblem for."""
