"""The compiler options change speed alone."""

import os
import subprocess
import sys

SCRIPT = """
import jax, jax.numpy as jnp, jax.scipy.special, numpy as np, scipy.special
from rsjax.engine.compiling import compiled

jax.config.update("jax_enable_x64", True)
names = "arctan arcsin arccos sin cos tan exp expm1 log log1p tanh sinh arcsinh arctanh sqrt cbrt"

def everything(x, xp, special):
    plain = {name: getattr(xp, name)(x) for name in names.split()}
    plain |= {name: getattr(special, name)(x) for name in ("erf", "gammaln", "expit")}
    plain |= {"arctan2": xp.arctan2(x, 1 - x), "power": x**x, "product": x @ x.T}
    return {name: (value**2).sum(axis=1) for name, value in plain.items()}

for dtype, tolerance in (np.float32, 1e-4), (np.float64, 1e-10):
    x = np.random.default_rng(0).uniform(0.01, 0.99, (48, 25)).astype(dtype)
    found = compiled(lambda x: everything(x, jnp, jax.scipy.special))(x)
    for name, truth in everything(x, np, scipy.special).items():
        np.testing.assert_allclose(found[name], truth, rtol=tolerance, err_msg=name)
"""


def test_tuned_code_computes_the_elementary_functions_rightly():
    # A process of its own, so that it compiles as a user's program does.
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, env=os.environ | {"XLA_FLAGS": ""})
