"""4,096 chains of each of five population methods on the 10-D Rastrigin function."""

import time

import jax.numpy as jnp
import numpy as np

import rsjax as rs


def rastrigin(x):
    z = x - 1.5  # Away from the centre, which would flatter some methods.
    return jnp.sum(z**2 + 10 - 10 * jnp.cos(2 * jnp.pi * z))


space = rs.Real(-5.12, 5.12, shape=10)
print(f"{'method':<22}{'best':>10}{'median':>10}{'evaluations':>14}{'seconds':>9}")
for method in (rs.GA, rs.PSO, rs.DE, rs.CrossEntropy, rs.InteractingParticles):
    started = time.perf_counter()
    result = rs.minimize(rastrigin, space, method(pop_size=32), chains=4096, max_evals=6400, seed=0)
    seconds, median = time.perf_counter() - started, np.median(result.chains.fun)
    print(
        f"{method.__name__:<22}{result.fun:>10.2g}{median:>10.2f}{result.nfev:>14,}{seconds:>9.1f}"
    )
