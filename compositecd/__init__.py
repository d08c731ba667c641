"""Coordinate descent for f(x) = g(x) + Σhᵢ(xᵢ), with parts written in plain Python."""

from compositecd import datasets, pickles, problems, types
from compositecd.accelerations.anderson import Anderson
from compositecd.accelerations.base import Acceleration
from compositecd.accelerations.nesterov import Nesterov
from compositecd.accelerations.subspace_newton import SubspaceNewton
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
from compositecd.methods.auto import Auto
from compositecd.methods.base import Method
from compositecd.methods.continuation import Continuation
from compositecd.methods.descent.method import Descent
from compositecd.methods.precompute import Precompute
from compositecd.methods.prox_newton.method import ProxNewton
from compositecd.methods.refinement.method import Refinement
from compositecd.methods.working_set import WorkingSet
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
from compositecd.selectors.shrinking import Shrinking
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
from compositecd.updates.base import UpdateRule
from compositecd.updates.gershgorin import Gershgorin
from compositecd.updates.gradient import Gradient, Proximal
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
    "Auto",
    "Blocks",
    "Box",
    "CompilationWarning",
    "Continuation",
    "ConvergenceWarning",
    "Cox",
    "CrossValidation",
    "Cyclic",
    "Descent",
    "ElasticNet",
    "Exact",
    "Expectile",
    "Function",
    "Gamma",
    "Gershgorin",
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
    "Method",
    "Multinomial",
    "NegativeBinomial",
    "Nesterov",
    "Newton",
    "NonNegative",
    "Objective",
    "Path",
    "Penalty",
    "Poisson",
    "Precompute",
    "Progress",
    "ProxNewton",
    "Proximal",
    "Quadratic",
    "Random",
    "Refinement",
    "Repeat",
    "Report",
    "Result",
    "Selector",
    "Shrinking",
    "Shuffled",
    "Smooth",
    "SparseGroup",
    "Squared",
    "SquaredHinge",
    "State",
    "Status",
    "Subgradient",
    "SubspaceNewton",
    "TopK",
    "Tweedie",
    "UpdateRule",
    "WorkingSet",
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
