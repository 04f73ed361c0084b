"""The one way in which femop compiles a loop."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(
    function: Callable[..., Any] | None = None,
    *,
    signature: Any = None,
    inline: bool = False,
    reorder: bool = False,
) -> Any:
    """Compile a serial loop that releases the GIL, cached on disk wherever that is possible.

    `reorder` lets floating-point sums be regrouped, which vector reductions need. NaN and
    infinity keep their meaning either way. The cache watches only the function's own file, so
    compiled code should not call compiled code from another.
    """
    options: dict[str, Any] = {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": {"contract", "reassoc"} if reorder else {"contract"},
        "forceinline": inline,
    }

    def decorate(loop: Callable[..., Any]) -> Any:
        try:
            return numba.njit(signature, cache=True, **options)(loop)
        except RuntimeError:  # numba found no writable cache folder
            return numba.njit(signature, **options)(loop)

    return decorate if function is None else decorate(function)
