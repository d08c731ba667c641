"""Keeps stored objects loadable when files move.

A pickle names each class by its `__module__`, which is stored as the public module that has it.
Version 0.1.0 named the files instead, and the table below keeps those paths answering.
"""

import functools
import importlib
import sys
from types import ModuleType
from typing import Any

_FIRST_FORMAT = {
    "compositecd": """
        compare cross_validate objective path solve crossval.result jit.kernel strategies.method
        engine.result engine.state engine.tables lab.optimum lab.report lab.trace
        penalties.base penalties.elastic penalties.groups penalties.nonconvex
        selectors.adaptive selectors.base selectors.blocks selectors.greedy selectors.random
        selectors.sweeps smooth.base smooth.function smooth.model smooth.quadratic
        smooth.joint.cox smooth.joint.multinomial smooth.losses.base smooth.losses.classification
        smooth.losses.log_link smooth.losses.regression updates.anderson updates.base
        updates.gradient updates.nesterov updates.newton updates.repeat updates.subgradient
    """,
    "compositecd.estimators": """
        composite composite_cv least_squares least_squares_cv logistic logistic_cv svm
    """,
}
"""By package, the modules that pickles of 0.1.0 name. It never changes."""
_RENAMED = {"Method": "Descent"}
"""The classes in those modules that have another name now."""


class _Home(str):
    """A class's own module, where `inspect` and `typing` look, which pickles as the public one.

    Protocols below 4, the default, write the text itself, as 0.1.0 did.
    """

    public: str

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (self.public,)


def _rename(value: Any, public: str) -> None:
    if not isinstance(value, type):  # A function keeps its own file and globals.
        value.__module__ = public
        return
    home, line = _Home(value.__module__), vars(value).get("__firstlineno__")
    home.public, value.__module__ = public, home
    if line is not None:  # Python drops it when the module is set.
        type.__setattr__(value, "__firstlineno__", line)


def publish(package: str, *others: ModuleType) -> None:
    """Have pickles name what these modules export by them, and let old pickles find the same."""
    public: dict[str, Any] = {}
    for module in (sys.modules[package], *others):
        for name in module.__all__:
            if callable(value := getattr(module, name)):
                public[name] = value
                _rename(value, module.__name__)

    def find(name: str) -> Any:
        name = _RENAMED.get(name, name)
        if name not in public:
            raise AttributeError(f"{package} has no public name {name!r}")
        return public[name]

    for path in _FIRST_FORMAT[package].split():
        old = functools.reduce(_submodule, path.split("."), sys.modules[package])
        vars(old)["__getattr__"] = find


def _submodule(parent: ModuleType, name: str) -> ModuleType:
    """The module, or an empty one in its place if its file has gone."""
    path = f"{parent.__name__}.{name}"
    try:
        return importlib.import_module(path)
    except ModuleNotFoundError:
        return sys.modules.setdefault(path, ModuleType(path))
