"""Compiled kernels on disk: one checksummed file each, written atomically.

Numba's own cache shares an index between signatures, which concurrent processes can corrupt,
and it does not notice edits outside the function's own file.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from compositecd.jit.compiler import CannotCompile, compile_kernel, numba_type
from compositecd.jit.fortran import ROUTINES
from compositecd.jit.parts import describe
from compositecd.jit.source import Routine, digest

__all__ = ["CannotCompile", "entry_point"]

_CHECKSUM_BYTES = 32
_loaded: dict[str, Any] = {}


def entry_point(routine: Routine, kinds: tuple[Any, ...]) -> Callable[..., Any]:
    key = digest(_toolchain(), routine.digest, [describe(kind) for kind in kinds])
    path = _folder() / f"{routine.function.__name__}-{key}"
    with global_compiler_lock:
        if key not in _loaded:
            rtsys.initialize(cpu_target.target_context)
            for external in ROUTINES:
                llvmlite.binding.add_symbol(external.symbol, external.address)
            arguments = tuple(numba_type(kind) for kind in kinds)
            result = _load(path)
            if result is None:
                result = compile_kernel(routine, arguments)
                _save(path, result)
                # A callee needs its environment to raise an exception that holds run-time values.
                for environment in result._find_referenced_environments():
                    result.library.codegen.set_env(environment.env_name, environment)
            _loaded[key] = result
    return _loaded[key].entry_point  # type: ignore[no-any-return]


def _folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("COMPOSITECD_CACHE_DIR") or Path(base, "compositecd"))


@functools.cache
def _toolchain() -> str:
    compiler = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    processor = cpu_target.target_context.codegen().magic_tuple()
    return digest(sys.version, numba.__version__, np.__version__, processor, compiler)


def _load(path: Path) -> Any:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    if hashlib.sha256(payload).digest() != checksum:
        return None
    return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(payload))


def _save(path: Path, result: Any) -> None:
    if result.library.has_dynamic_globals:  # It holds addresses that die with this process.
        return
    # The typed listing is large and of no use later, and a module name would be imported on load.
    result.fndesc.modname = result.environment.globals["__name__"] = __name__
    payload = serialize.dumps(result._replace(type_annotation="")._reduce())
    with contextlib.suppress(OSError):  # An unwritable cache only costs time.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(hashlib.sha256(payload).digest() + payload)
        os.replace(file.name, path)
