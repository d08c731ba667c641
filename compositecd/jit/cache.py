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
from compositecd.jit.signals import holding_interrupts
from compositecd.jit.source import Routine, digest

__all__ = ["CannotCompile", "entry_point"]

_CHECKSUM_BYTES = 32
_SETTINGS = (
    "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "ENABLE_AVX", "USING_SVML", "BOUNDSCHECK",
    "DEBUGINFO_DEFAULT", "DEBUG_NRT", "FULL_TRACEBACKS",
)  # fmt: skip
"""Those of Numba's settings that change the code that it makes."""
_NO_CACHE = (OSError, RuntimeError)  # The second is for an account with no home folder.
_loaded: dict[str, Any] = {}

if hasattr(os, "register_at_fork"):  # A child must not inherit another thread's hold on the lock.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def entry_point(routine: Routine, kinds: tuple[Any, ...]) -> Callable[..., Any] | None:
    if numba.config.DISABLE_JIT:  # Its configuration file, or a program, can also set this.
        return None
    with global_compiler_lock, holding_interrupts():
        numba.config.reload_config()  # Or else it would notice a new environment after the key.
        settings = [repr(getattr(numba.config, name)) for name in _SETTINGS]
        key = digest(_toolchain(), settings, routine.digest, [describe(kind) for kind in kinds])
        if key not in _loaded:
            name = f"{routine.function.__name__}-{key}"
            rtsys.initialize(cpu_target.target_context)
            for external in ROUTINES:
                llvmlite.binding.add_symbol(external.symbol, external.address)
            arguments = tuple(numba_type(kind) for kind in kinds)
            result = _load(name)
            if result is None:
                result = compile_kernel(routine, arguments)
                _save(name, result)
                # A callee needs its environment to raise an exception that holds run-time values.
                for environment in result._find_referenced_environments():
                    result.library.codegen.set_env(environment.env_name, environment)
            _loaded[key] = result
    return _loaded[key].entry_point  # type: ignore[no-any-return]


def _folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get("COMPOSITECD_CACHE_DIR") or Path(base, "compositecd")).expanduser()


@functools.cache
def _toolchain() -> str:
    compiler = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    processor = cpu_target.target_context.codegen().magic_tuple()
    versions = [each.__version__ for each in (numba, llvmlite, np)]
    return digest(sys.version, versions, processor, compiler)


def _load(name: str) -> Any:
    try:
        content = (_folder() / name).read_bytes()
    except _NO_CACHE:
        return None
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    if hashlib.sha256(payload).digest() != checksum:
        return None
    return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(payload))


def _save(name: str, result: Any) -> None:
    if result.library.has_dynamic_globals:  # It holds addresses that die with this process.
        return
    # The typed listing is large and of no use later.
    payload = serialize.dumps(result._replace(type_annotation="")._reduce())
    with contextlib.suppress(*_NO_CACHE):  # An unwritable cache only costs time.
        folder = _folder()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch, name)
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(folder / name)
