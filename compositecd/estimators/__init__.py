"""scikit-learn estimators: thin layers over `solve` and `path`."""

from compositecd.extras import require

require("sklearn", "sklearn")

from compositecd.estimators.svm import LinearSVC  # noqa: E402

__all__ = ["LinearSVC"]
