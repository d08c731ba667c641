"""The cases of each suite, and which of them are held out from tuning."""

import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks import datasets, generate
from benchmarks.objectives import largest_strength
from benchmarks.problem import MODELS, Problem

PATH = "path"
PATH_LENGTH = 100


@dataclass(frozen=True)
class Case:
    """A recipe for a problem.

    `level` is the strength as a fraction of the largest, or `PATH`; for the SVM it is C.
    """

    model: str
    shape: str
    size: tuple[int, int]
    level: float | str
    file: Path | None = None
    layout: str | None = None
    held_out: bool = False

    @property
    def source(self):
        return self.file.stem if self.file else "{}x{}".format(*self.size)

    @property
    def name(self):
        parts = (self.model, self.shape, self.source, self.level, self.layout)
        return "-".join(str(part) for part in parts if part)

    def problem(self):
        model = MODELS[self.model]
        X, y, offset = datasets.load(self.file, model) if self.file else self._generate(model)
        if self.layout == "float32":  # Everyone is judged on the numbers that they were given.
            X = X.astype(np.float32).astype(float)
        if model.loss == "squared":
            # glmnet scales y internally, which would otherwise change its elastic net.
            y = y / y.std()
        largest = largest_strength(model, X, y, offset)
        return Problem(self.model, X, y, self._strengths(largest), largest, offset, self.layout)

    def _generate(self, model):
        rng = np.random.default_rng(zlib.crc32(f"{self.model} {self.shape} {self.size}".encode()))
        X = generate.DESIGNS[self.shape](*self.size, rng)
        return X, generate.response(X, model, rng), None

    def _strengths(self, largest):
        n, p = self.size
        if self.level == PATH:
            return largest * np.geomspace(1, 1e-3 if n > p else 1e-2, PATH_LENGTH)
        return np.array([1 / (n * self.level) if self.model == "svm" else largest * self.level])


# Each row gives the sizes for the lasso, the elastic net, logistic and Poisson regression. Weak
# penalties and paths get the smaller sizes, so that the slow peers can be calibrated.
_MAIN_MODELS = ("lasso", "enet", "logistic", "poisson")
_MAIN_SIZES = {
    ("wide", 0.1): [(1000, 50000), (70, 2000), (1000, 50000), (500, 20000)],
    ("wide", 0.01): [(500, 20000), (200, 10000), (500, 20000), (70, 2000)],
    ("wide", 0.001): [(70, 2000), (200, 5000), (200, 10000), (100, 5000)],
    ("wide", PATH): [(200, 10000), (500, 20000), (70, 2000), (200, 5000)],
    ("tall", 0.1): [(100000, 100), (20000, 500), (50000, 200), (10000, 50)],
    ("tall", 0.01): [(20000, 500), (10000, 50), (100000, 100), (50000, 200)],
    ("tall", 0.001): [(50000, 200), (100000, 100), (10000, 50), (10000, 300)],
    ("tall", PATH): [(10000, 50), (20000, 500), (10000, 200), (20000, 100)],
    ("square", 0.1): [(2000, 2000), (1000, 1000), (3000, 3000), (2000, 2000)],
    ("square", 0.01): [(1000, 1000), (2000, 2000), (1000, 1000), (1000, 1000)],
    ("square", 0.001): [(1000, 1000), (500, 500), (500, 500), (500, 500)],
    ("square", PATH): [(1000, 1000), (500, 500), (1000, 1000), (500, 500)],
    ("text", 0.1): [(20000, 50000), (10000, 30000), (20000, 50000), (10000, 30000)],
    ("text", 0.01): [(10000, 30000), (5000, 20000), (10000, 30000), (5000, 20000)],
    ("text", 0.001): [(2000, 10000), (2000, 10000), (5000, 20000), (2000, 10000)],
    ("text", PATH): [(5000, 20000), (2000, 10000), (5000, 20000), (2000, 10000)],
    ("tall_sparse", 0.1): [(200000, 500), (50000, 300), (100000, 1000), (200000, 500)],
    ("tall_sparse", 0.01): [(100000, 1000), (200000, 500), (50000, 300), (30000, 120)],
    ("tall_sparse", 0.001): [(50000, 300), (30000, 120), (100000, 500), (50000, 300)],
    ("tall_sparse", PATH): [(30000, 120), (50000, 300), (30000, 120), (20000, 200)],
}

_CATALOGUE = [
    Case("group", "wide", (300, 10000), 0.05),
    Case("group", "tall", (20000, 500), 0.01),
    Case("group", "wide", (200, 5000), PATH),
    Case("multinomial", "wide", (300, 5000), 0.05),
    Case("multinomial", "tall", (10000, 100), 0.01),
    Case("multinomial_rows", "wide", (300, 5000), 0.05),
    Case("multinomial_rows", "tall", (10000, 100), 0.01),
    Case("cox", "wide", (300, 5000), 0.1),
    Case("cox", "tall", (20000, 100), 0.01),
    Case("mcp", "wide", (500, 10000), 0.1),
    Case("mcp", "tall", (20000, 300), 0.01),
    Case("tweedie", "tall", (100000, 100), 0.01),
    Case("tweedie", "tall_sparse", (100000, 500), 0.01),
    Case("svm", "tall", (10000, 50), 0.1),
    Case("svm", "text", (20000, 50000), 1.0),
    Case("nnls", "tall", (10000, 300), 1.0),
    Case("nnls", "square", (1000, 1000), 1.0),
]

_DENSE_LAYOUT_CASES = [
    Case("lasso", "wide", (500, 20000), 0.1),
    Case("lasso", "tall", (50000, 200), 0.01),
    Case("logistic", "tall", (20000, 100), 0.01),
]
_SPARSE_LAYOUT_CASES = [
    Case("lasso", "text", (10000, 30000), 0.1),
    Case("logistic", "text", (10000, 30000), 0.01),
    Case("poisson", "tall_sparse", (50000, 300), 0.01),
]

# What to fit on well-known data sets. Any other file gets its natural model at `_OTHER_LEVELS`.
_REAL = {
    "golub": [("logistic", 0.01), ("logistic", PATH)],
    "colon": [("logistic", 0.1), ("enet", PATH)],
    "riboflavin": [("lasso", 0.01), ("enet", 0.001), ("lasso", PATH)],
    "arcene": [("logistic", 0.01), ("lasso", 0.1)],
    "mnist5k": [("lasso", 0.01), ("logistic", 0.01), ("multinomial", 0.1)],
    "covtype": [("logistic", 0.01), ("lasso", 0.001)],
    "spambase": [("logistic", 0.001), ("logistic", PATH)],
    "fremtpl2": [("poisson", 0.01)],
    "flchain": [("cox", 0.01)],
    "a9a": [("logistic", 0.001), ("lasso", PATH), ("svm", 0.1)],
    "w8a": [("logistic", 0.01), ("enet", 0.001)],
    "imdb": [("logistic", 0.01), ("lasso", 0.1)],
    "news20": [("logistic", 0.01)],
    "reuters": [("enet", 0.01), ("logistic", PATH)],
    "dorothea": [("logistic", 0.1)],
}
_OTHER_LEVELS = (0.01, PATH)
_SMALLEST_WORTH_TIMING = 10_000  # entries of X


def _real_cases(folder):
    for file in sorted(Path(folder).glob("*.npz")):
        shape, size, natural = datasets.describe(file)
        if size[0] * size[1] >= _SMALLEST_WORTH_TIMING:
            fits = _REAL.get(file.stem, [(natural, level) for level in _OTHER_LEVELS])
            yield from (Case(model, shape, size, level, file) for model, level in fits)


def _hold_out_a_third(cases):
    """Hold out every third case in order of shape and model.

    A shape and model have four generated cases, so each pair is on both sides of the split, and
    the level that is held out rotates.
    """
    ordered = sorted(cases, key=lambda case: (case.shape, case.model))
    return [replace(case, held_out=i % 3 == 2) for i, case in enumerate(ordered)]


def suites(data=None):
    """Return the cases of each suite by its name, with those from the .npz files in `data`."""
    generated = [
        Case(model, shape, size, level)
        for (shape, level), sizes in _MAIN_SIZES.items()
        for model, size in zip(_MAIN_MODELS, sizes, strict=True)
    ]
    real = list(_real_cases(data)) if data else []
    return {
        "main": _hold_out_a_third(generated)
        + _hold_out_a_third(case for case in real if case.model in _MAIN_MODELS),
        "catalogue": _CATALOGUE + [case for case in real if case.model not in _MAIN_MODELS],
        "layouts": [
            replace(case, layout=layout)
            for layout in ("c_order", "float32", "dataframe")
            for case in _DENSE_LAYOUT_CASES
        ]
        + [replace(case, layout="csr") for case in _SPARSE_LAYOUT_CASES],
    }


def load(name, data=None):
    """Return the problem of the case with this name, for instance to profile it."""
    return {case.name: case for suite in suites(data).values() for case in suite}[name].problem()
