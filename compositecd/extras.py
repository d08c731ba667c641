"""Lazy imports of what the extras provide."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """The module, or an ImportError that says what to install."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        message = f'this needs {error.name}: install the extra "compositecd[{extra}]"'
        raise ImportError(message) from None
