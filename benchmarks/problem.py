"""What every contestant is asked to solve, and how it travels between interpreters."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse

L1_RATIO = 0.5
GROUP_SIZE = 10
MCP_GAMMA = 3.0
TWEEDIE_POWER = 1.5


@dataclass(frozen=True)
class Model:
    """A mean loss plus a penalty, as `objectives` defines them, and the peers that race on it."""

    loss: str
    penalty: str
    peers: tuple[str, ...]
    intercept: bool = True

    @property
    def l1_ratio(self):
        return L1_RATIO if self.penalty == "enet" else 1.0

    @property
    def convex(self):
        return self.penalty != "mcp"


# celer's logistic regression has no intercept, and scikit-learn's Poisson regression no L1.
_GLM_PEERS = ("adelie", "glmnet", "glum", "skglm")
MODELS = {
    "lasso": Model("squared", "l1", (*_GLM_PEERS, "celer", "scikit-learn")),
    "enet": Model("squared", "enet", (*_GLM_PEERS, "celer", "scikit-learn")),
    "logistic": Model("logistic", "l1", (*_GLM_PEERS, "liblinear", "scikit-learn")),
    "poisson": Model("poisson", "l1", _GLM_PEERS),
    "group": Model("squared", "group", ("adelie", "celer", "skglm")),
    # adelie penalises only whole rows of a multi-output model.
    "multinomial": Model("multinomial", "l1", ("glmnet",)),
    "multinomial_rows": Model("multinomial", "rows", ("glmnet", "adelie")),
    "cox": Model("cox", "l1", ("glmnet", "adelie"), intercept=False),
    "mcp": Model("squared", "mcp", ("skglm",)),
    "tweedie": Model("tweedie", "l1", ("glum",)),
    # scikit-learn's copy of LIBLINEAR races too, because the original caps its iterations.
    "svm": Model("hinge", "ridge", ("liblinear", "rehline", "scikit-learn")),
    "nnls": Model("squared", "nonnegative", ("adelie", "scipy"), intercept=False),
}


@dataclass(frozen=True)
class Problem:
    """One model on one data set, at one strength or along a path.

    `X` is Fortran-ordered or CSC, in float64. Binary labels are 0 and 1, and a survival `y` has
    the columns time and status. `strengths` decrease, and `largest` is the smallest strength whose
    solution is all zeros. With a `layout`, contestants receive `given()` and convert it on the
    clock; without one, they get the layout they prefer.
    """

    model_name: str
    X: np.ndarray | sparse.csc_matrix
    y: np.ndarray
    strengths: np.ndarray
    largest: float
    offset: np.ndarray | None = None
    layout: str | None = None

    @property
    def model(self):
        return MODELS[self.model_name]

    @property
    def is_path(self):
        return len(self.strengths) > 1

    @property
    def is_sparse(self):
        return sparse.issparse(self.X)

    @property
    def is_wide(self):
        return self.X.shape[1] > self.X.shape[0]

    def inverse_strength(self, strength):
        """Return the C of solvers that weight a summed loss instead of the penalty."""
        return 1 / (len(self.y) * strength)

    def given(self):
        """Return X in this problem's layout."""
        if self.layout == "c_order":
            return np.ascontiguousarray(self.X)
        if self.layout == "float32":
            return self.X.astype(np.float32)
        if self.layout == "csr":
            return self.X.tocsr()
        if self.layout == "dataframe":
            import pandas as pd

            return pd.DataFrame(self.X).add_prefix("x")
        return self.X

    def save(self, folder: Path):
        """Write plain arrays and JSON, since pickles do not cross from NumPy 2 to NumPy 1."""
        arrays = {"y": self.y, "strengths": self.strengths, "offset": self.offset}
        if self.is_sparse:
            arrays |= {"data": self.X.data, "indices": self.X.indices, "indptr": self.X.indptr}
        else:
            arrays["X"] = self.X
        for name, array in arrays.items():
            if array is not None:
                np.save(folder / name, array)
        fields = {"model_name": self.model_name, "largest": self.largest, "layout": self.layout}
        (folder / "fields.json").write_text(json.dumps(fields))

    @classmethod
    def load(cls, folder: Path):
        arrays = {file.stem: np.load(file) for file in folder.glob("*.npy")}
        if "X" not in arrays:
            parts = tuple(arrays.pop(name) for name in ("data", "indices", "indptr"))
            arrays["X"] = sparse.csc_matrix(parts, shape=(len(arrays["y"]), len(parts[2]) - 1))
        return cls(**arrays, **json.loads((folder / "fields.json").read_text()))
