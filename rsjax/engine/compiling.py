"""`jit` with the compiler options that suit a search loop."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from rsjax.engine.tracing import inside_transformation

CPU_OPTIONS = {
    # Without this analysis, XLA copies the population once or twice in every step.
    "xla_cpu_copy_insertion_use_region_analysis": True,
    # XLA otherwise stops at 256-bit vectors, and random bits take twice as long.
    "xla_cpu_prefer_vector_width": 512,
    # The YNNPACK library is good at matrix products, but several times slower than XLA's own
    # fused code on the short sums that objectives are made of.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}


@functools.cache
def compiler_options() -> dict[str, Any]:
    """CPU_OPTIONS, or none if this JAX no longer knows them. They change speed alone."""
    try:
        jax.jit(lambda x: x, compiler_options=CPU_OPTIONS).lower(np.int32(0)).compile()
    except jax.errors.JaxRuntimeError:
        return {}
    return CPU_OPTIONS


def compiled(fun: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit(fun)`, tuned when it is outermost: JAX refuses options on an inner `jit`."""
    inner = jax.jit(fun)
    outer = functools.cache(lambda: jax.jit(fun, compiler_options=compiler_options()))

    @functools.wraps(fun)
    def call(*args: Any) -> Any:
        return (inner if inside_transformation() else outer())(*args)

    return call
