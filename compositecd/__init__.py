"""Coordinate descent for f(x) = g(x) + Σhᵢ(xᵢ), with parts written in plain Python."""

from compositecd import datasets, pickles, problems, types
from compositecd.compare import compare
from compositecd.cross_validate import cross_validate
from compositecd.crossval.result import CrossValidation
from compositecd.engine.result import (
    ConvergenceWarning,
    History,
    Interrupted,
    Progress,
    Result,
    Status,
)
from compositecd.engine.state import State
from compositecd.jit import CompilationWarning, interpreted
from compositecd.lab.report import Report
from compositecd.objective import Objective
from compositecd.path import Path, path
from compositecd.penalties.base import GroupPenalty, Penalty
from compositecd.penalties.elastic import L1, L2, Box, ElasticNet, NonNegative
from compositecd.penalties.groups import GroupL2, SparseGroup
from compositecd.penalties.nonconvex import L0, MCP, SCAD, LogSum
from compositecd.selectors.adaptive import Adaptive
from compositecd.selectors.base import Selector, scratch
from compositecd.selectors.blocks import Blocks
from compositecd.selectors.greedy import Greedy, TopK
from compositecd.selectors.random import Random
from compositecd.selectors.sweeps import Cyclic, Shuffled
from compositecd.smooth.base import Smooth
from compositecd.smooth.function import Function
from compositecd.smooth.joint.cox import Cox
from compositecd.smooth.joint.multinomial import Multinomial
from compositecd.smooth.losses.base import Loss
from compositecd.smooth.losses.classification import Logistic, SquaredHinge
from compositecd.smooth.losses.log_link import Gamma, NegativeBinomial, Poisson, Tweedie
from compositecd.smooth.losses.regression import Expectile, Huber, Squared
from compositecd.smooth.model import LinearModel
from compositecd.smooth.quadratic import Quadratic
from compositecd.solve import solve
from compositecd.updates.anderson import Anderson
from compositecd.updates.base import Acceleration, UpdateRule
from compositecd.updates.gradient import Gradient, Proximal
from compositecd.updates.nesterov import Nesterov
from compositecd.updates.newton import Exact, Newton
from compositecd.updates.repeat import Repeat
from compositecd.updates.subgradient import Subgradient

__version__ = "0.2.0"

__all__ = [
    "L0",
    "L1",
    "L2",
    "MCP",
    "SCAD",
    "Acceleration",
    "Adaptive",
    "Anderson",
    "Blocks",
    "Box",
    "CompilationWarning",
    "ConvergenceWarning",
    "Cox",
    "CrossValidation",
    "Cyclic",
    "ElasticNet",
    "Exact",
    "Expectile",
    "Function",
    "Gamma",
    "Gradient",
    "Greedy",
    "GroupL2",
    "GroupPenalty",
    "History",
    "Huber",
    "Interrupted",
    "LinearModel",
    "LogSum",
    "Logistic",
    "Loss",
    "Multinomial",
    "NegativeBinomial",
    "Nesterov",
    "Newton",
    "NonNegative",
    "Objective",
    "Path",
    "Penalty",
    "Poisson",
    "Progress",
    "Proximal",
    "Quadratic",
    "Random",
    "Repeat",
    "Report",
    "Result",
    "Selector",
    "Shuffled",
    "Smooth",
    "SparseGroup",
    "Squared",
    "SquaredHinge",
    "State",
    "Status",
    "Subgradient",
    "TopK",
    "Tweedie",
    "UpdateRule",
    "compare",
    "cross_validate",
    "datasets",
    "interpreted",
    "path",
    "problems",
    "scratch",
    "solve",
    "types",
]

pickles.publish(__name__, types)
