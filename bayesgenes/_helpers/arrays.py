"""Names for array types, and the settings shared by every compiled loop."""

from collections.abc import Callable
from typing import Any, TypeVar, get_args

import numba
import numpy as np
from numpy.typing import NDArray

from bayesgenes._helpers.caches import numba_cache

Floats = NDArray[Any]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile a loop with Numba: cached on disk, free of the GIL, dividing by zero as NumPy does.

    Of ``fastmath`` only fused multiply-adds are allowed: the rest assumes that NaN never occurs.
    There is no ``parallel``, which hangs a later fork. Threads come from the outermost loop (see
    ``parallel.run_tasks``).
    """
    return _compile(function, {"contract"})


def compiled_sums(function: Function) -> Function:
    """As ``compiled``, but free to reorder sums, so that they fill the processor's vector units."""
    return _compile(function, {"contract", "reassoc"})


def compiled_step(function: Function) -> Function:
    """As ``compiled``, for a function that only compiled ones call. It is quicker to compile."""
    return _compile(function, {"contract"}, no_cpython_wrapper=True)


def _compile(function: Any, liberties: set[str], **options: Any) -> Any:
    options |= {"nogil": True, "error_model": "numpy", "fastmath": liberties}
    options |= {"no_cfunc_wrapper": True, "no_rewrites": True, "_nrt": _owns_arrays(function)}
    loop = numba.njit(**options)(function)
    loop._cache = numba_cache(function)  # cache=True does this, with a cache that can raise
    return loop


def _owns_arrays(function: Any) -> bool:
    """Only a loop that makes or returns arrays must count references, which is slow to compile."""
    returned = function.__annotations__.get("return", Any)
    makes = {"empty", "zeros", "ones", "full"} & set(function.__code__.co_names)
    return bool(makes or set(get_args(returned) or [returned]) - {None, bool, int, float})


def read_only(array: Floats) -> Floats:
    """Return a view that cannot be written to, for arrays that are shared or handed to users."""
    view = array.view()
    view.flags.writeable = False
    return view
