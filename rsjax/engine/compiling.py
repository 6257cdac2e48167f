"""`jit` with the compiler options that suit a search loop."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from rsjax.engine.tracing import inside_transformation

# Two options look tempting and give wrong results. With region analysis in copy insertion, a loop
# can overwrite a value before a loop inside it has read it. With 512-bit vectors, JAX 0.10.2
# computes arctan wrongly.
CPU_OPTIONS: dict[str, Any] = {
    # The YNNPACK library is good at matrix products, but several times slower than XLA's own
    # fused code on the short sums that objectives are made of.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}
if jax.__version_info__ >= (0, 12):
    # XLA otherwise stops at 256-bit vectors, and random bits take twice as long.
    CPU_OPTIONS["xla_cpu_prefer_vector_width"] = 512
# JAX 0.10 has an older code generator. It compiles in little over half the time, but its kernels
# over large arrays can take twice as long.
_QUICK_TO_COMPILE = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}


@functools.lru_cache(maxsize=128)
def compiled(fun: Callable[..., Any], large: bool = False) -> Callable[..., Any]:
    """`jax.jit(fun)`, tuned when it is outermost: JAX refuses options on an inner `jit`."""
    plain = jax.jit(fun)
    options = CPU_OPTIONS if large else CPU_OPTIONS | _QUICK_TO_COMPILE
    outermost = jax.jit(fun, compiler_options=options)

    @functools.wraps(fun)
    def call(*args: Any) -> Any:
        nonlocal outermost
        try:
            return (plain if inside_transformation() else outermost)(*args)
        except jax.errors.JaxRuntimeError as error:
            if not any(option in str(error) for option in options):
                raise
        outermost = plain  # This JAX has dropped an option. They change speed alone.
        return plain(*args)

    return call
