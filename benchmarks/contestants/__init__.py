"""One adapter for each solver. Only the worker process of a solver imports its adapter."""

OURS = "compositecd"

# The module of each contestant, which defines a subclass of `base.Contestant` named `Adapter`.
MODULES = {
    OURS: "ours",
    "adelie": "adelie",
    "celer": "celer",
    "glmnet": "glmnet",
    "glum": "glum",
    "liblinear": "liblinear",
    "rehline": "rehline",
    "scikit-learn": "scikit_learn",
    "scipy": "scipy",
    "skglm": "skglm",
}
