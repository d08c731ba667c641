"""SciPy's BLAS and LAPACK, callable with the same arguments from Python and compiled code."""

import ctypes
import functools
from typing import Any

import numpy as np

_INTEGER = ctypes.c_int32


class Fortran:
    """A routine such as "dsyrk". Every argument goes by reference, as Fortran takes it.

    Pass arrays for arrays and for outputs, Python numbers for scalars, and `ord` of a letter
    for an option. Nothing is checked.
    """

    def __init__(self, name: str) -> None:
        self.__name__ = name
        self.symbol = f"compositecd_{name}"
        self.single = name.startswith("s")
        ROUTINES.append(self)

    @functools.cached_property
    def address(self) -> int:
        from numba.extending import get_cython_function_address
        from scipy.linalg import cython_blas

        module = "blas" if self.__name__ in cython_blas.__pyx_capi__ else "lapack"
        return int(get_cython_function_address(f"scipy.linalg.cython_{module}", self.__name__))

    def __call__(self, *arguments: Any) -> None:
        real = ctypes.c_float if self.single else ctypes.c_double
        pointers = [
            ctypes.c_void_p(each.ctypes.data)
            if isinstance(each, np.ndarray)
            else ctypes.byref(real(each) if isinstance(each, float) else _INTEGER(each))
            for each in arguments
        ]
        ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(pointers))(self.address)(*pointers)


ROUTINES: list[Fortran] = []
