"""From a classifier's linear scores to labels and probabilities."""

import numpy as np

from compositecd.arrays import Array
from compositecd.smooth.joint.base import JointLoss
from compositecd.smooth.joint.multinomial import Multinomial
from compositecd.smooth.losses.base import Loss


def is_multinomial(loss: Loss) -> bool:
    return isinstance(loss, Multinomial)


def classifies(loss: Loss) -> bool:
    """Whether the loss is of classes: for y = 1, a large z costs no more than z = 1."""
    if isinstance(loss, JointLoss):
        return is_multinomial(loss)
    return bool(loss.value(30.0, 1.0) <= loss.value(1.0, 1.0) < loss.value(-1.0, 1.0))


def gives_probabilities(loss: Loss) -> bool:
    """Whether it classifies, and has written `mean`: the probability that y is 1."""
    return type(loss).mean is not Loss.mean and classifies(loss)


def decisions(z: Array) -> Array:
    """Two classes have one score, as in scikit-learn."""
    return z[:, 1] - z[:, 0] if z.shape[1:] == (2,) else z


def labels(classes: Array, z: Array) -> Array:
    return np.asarray(classes[z.argmax(axis=1) if z.ndim == 2 else (z > 0).astype(int)])


def probabilities(loss: Loss, z: Array) -> Array:
    """A column for each class. Models of each class against the rest are scaled to sum to 1."""
    z = z.astype(float, copy=False)
    if z.ndim == 1:
        z = np.column_stack([-z, z]) / (2 if is_multinomial(loss) else 1)
    chances = np.maximum(loss.mean(z), np.finfo(float).tiny)
    return np.asarray(chances / chances.sum(axis=1, keepdims=True))
