"""scikit-learn estimators: thin layers over `solve` and `path`."""

from compositecd.extras import require

require("sklearn", "sklearn")
