"""`jit` with the compiler options that suit a search loop."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from rsjax.engine.tracing import inside_transformation

CPU_OPTIONS = {
    # Without this analysis, XLA copies the population once or twice in every step.
    "xla_cpu_copy_insertion_use_region_analysis": True,
    # The YNNPACK library is good at matrix products, but several times slower than XLA's own
    # fused code on the short sums that objectives are made of.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}
if jax.__version_info__ >= (0, 12):
    # XLA otherwise stops at 256-bit vectors, and random bits take twice as long. JAX 0.10.2
    # computes arctan wrongly at this width.
    CPU_OPTIONS["xla_cpu_prefer_vector_width"] = 512

# That analysis can let a loop overwrite a value before a loop inside it has read it.
_FOR_NESTED_LOOPS = {"xla_cpu_copy_insertion_use_region_analysis": False}


@functools.lru_cache(maxsize=128)
def compiled(fun: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit(fun)`, tuned when it is outermost: JAX refuses options on an inner `jit`."""
    plain = jax.jit(fun)
    outermost = jax.jit(fun, compiler_options=CPU_OPTIONS)
    nesting = jax.jit(fun, compiler_options=CPU_OPTIONS | _FOR_NESTED_LOOPS)

    @functools.wraps(fun)
    def call(*args: Any) -> Any:
        nonlocal outermost, nesting
        try:
            tuned = nesting if getattr(args[0], "nests_loops", False) else outermost
            return (plain if inside_transformation() else tuned)(*args)
        except jax.errors.JaxRuntimeError as error:
            if not any(option in str(error) for option in CPU_OPTIONS):
                raise
        outermost = nesting = plain  # This JAX has dropped an option. They change speed alone.
        return plain(*args)

    return call
