"""Objectives and parts, as the command line names them."""

import ast
import importlib.util
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

import compositecd
from compositecd.lab.lineup import KINDS, entries, label
from compositecd.objective import Objective
from compositecd.problems import NAMED
from compositecd.selectors.scores import RULES
from compositecd.smooth.base import Smooth, as_objective

_REFERENCE = re.compile(
    r"(?:(?P<label>[^=(]+)=)?(?:(?P<file>.+?\.py):)?(?P<name>[\w-]+)(?P<call>\(.*\))?"
)


class UsageError(Exception):
    """Something on the command line is wrong. The message is one line."""


def builtin_parts(*kinds: type) -> dict[str, type]:
    """By lower-case name."""
    public = (getattr(compositecd, name) for name in compositecd.__all__)
    classes = (each for each in public if isinstance(each, type) and each not in KINDS)
    return {each.__name__.lower(): each for each in classes if issubclass(each, kinds)}


class Reader:
    """Reads `[label=][file.py:]name[(arguments)]`. It runs each file once."""

    def __init__(self) -> None:
        self.modules: dict[Path, ModuleType] = {}

    def objectives(self, text: str) -> list[tuple[str, Objective]]:
        """A file may name an objective, a list or dict of them, or a function that gives either."""
        given, name, value = self._read(text, NAMED, "problem")
        pairs = entries(text, value)
        for _, each in pairs:
            if not isinstance(each, Objective | Smooth):
                raise UsageError(f"{text} must give an objective, not a {type(each).__name__}")
        return [(key or given or name, as_objective(each)) for key, each in pairs]

    def part(self, text: str, kind: type, noun: str, extra: dict[str, Any]) -> tuple[str, Any]:
        """The label, which is empty unless given, and the part."""
        given, _, value = self._read(text, builtin_parts(kind) | extra, noun)
        if not (isinstance(value, kind) or value in list(extra.values())):
            raise UsageError(f"{text} must be a cd.{kind.__name__}, not {label(value)}")
        return given, value

    def _read(self, text: str, builtins: dict[str, Any], noun: str) -> tuple[str, str, Any]:
        match = _REFERENCE.fullmatch(text.strip())
        if match is None or not (match["file"] or match["name"].lower() in builtins):
            raise UsageError(f"unknown {noun} {text!r}: use {', '.join(builtins)} or FILE.py:NAME")
        name, scope = match["name"], {}
        if match["file"]:
            scope = vars(self._module(match["file"]))
            if name not in scope:
                raise UsageError(f"{match['file']} does not define {name}")
        found = scope[name] if match["file"] else builtins[name.lower()]
        try:
            call = ast.parse("_" + (match["call"] or ""), mode="eval").body
            value = self._built(found, call)
        except UsageError:
            raise
        except Exception as error:
            raise UsageError(f"cannot build {text}: {_described(error)}") from error
        return match["label"] or "", name + (match["call"] or ""), value

    def _module(self, file: str) -> ModuleType:
        path = Path(file).expanduser().resolve()
        if not path.is_file():
            raise UsageError(f"there is no file {file}")
        if path not in self.modules:
            # Not its own name, which could be that of a module in use, such as random.
            spec = importlib.util.spec_from_file_location(f"__{path.stem}__file", path)
            assert spec is not None and spec.loader is not None
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            sys.path.append(str(path.parent))  # So that it can import the files beside it.
            try:
                spec.loader.exec_module(module)
            except Exception as error:
                raise UsageError(f"cannot run {file}: {_described(error, path)}") from error
            self.modules[path] = module
        return self.modules[path]

    def _built(self, found: Any, node: ast.expr) -> Any:
        """`found`, called with the node's arguments, or with none if it is a class or function."""
        if isinstance(node, ast.Call):
            keywords = {str(each.arg): self._argument(each.value) for each in node.keywords}
            return found(*map(self._argument, node.args), **keywords)
        return found() if callable(found) and not isinstance(found, Objective | Smooth) else found

    def _argument(self, node: ast.expr) -> Any:
        """A literal, a part, a quoted FILE.py:NAME or a bare word, which is text."""
        name = node.func if isinstance(node, ast.Call) else node
        if not isinstance(name, ast.Name):
            try:
                value = ast.literal_eval(node)
            except ValueError:
                raise ValueError(f"{ast.unparse(node)} is neither a literal nor a part") from None
            in_file = isinstance(value, str) and ".py:" in value
            return self._read(value, {}, "part")[2] if in_file else value
        part = builtin_parts(*KINDS).get(name.id.lower())
        if name is node and (part is None or name.id in RULES):
            return name.id
        if part is None:
            raise ValueError(f"there is no part {name.id}")
        return self._built(part, node)


def _described(error: Exception, path: Path | None = None) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f"line {frame.lineno}: " for frame in frames if frame.filename == str(path)]
    message = error.args[0] if error.args and isinstance(error.args[0], str) else error
    message = error if isinstance(error, SyntaxError) else message
    return f"{''.join(lines[-1:])}{type(error).__name__}: {message}"
