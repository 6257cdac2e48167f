"""Safe in a notebook: nothing stale, and nothing compiled twice."""

import gc
import math
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from helpers import sphere

import rsjax as rs

centre = 1.0


def solve(fun, **options):
    defaults = {"space": rs.Real(-5, 5, shape=2), "method": rs.DE(16), "max_evals": 3000, "seed": 0}
    return rs.minimize(fun, **defaults | options)


def reads_a_global(x):
    return sphere(x - centre)


def reads_it_in_a_nested_jit(x):
    return jax.jit(lambda y: sphere(y - centre))(x)


def reads_it_in_a_callback(x):
    copy = np.float32(centre)
    return jax.pure_callback(lambda y: np.sum((y - copy) ** 2, -1), jnp.float32(0), x,
                             vmap_method="expand_dims")  # fmt: skip


@pytest.mark.parametrize("fun", [reads_a_global, reads_it_in_a_nested_jit, reads_it_in_a_callback])
@pytest.mark.parametrize("values", [(1.0, 2.0), (np.ones(2), np.full(2, 2.0))])
def test_an_edited_global_takes_effect(fun, values, monkeypatch):
    for value in values:
        monkeypatch.setitem(globals(), "centre", value)
        np.testing.assert_allclose(solve(fun).x, value, atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_array_edited_in_place_takes_effect(dtype):
    data = np.ones(2, dtype)
    for value in (1, 2):
        data[:] = value
        np.testing.assert_allclose(solve(lambda x: sphere(x - data)).x, value, atol=1e-4)


def test_twenty_different_calls_compile_once(count_compilations):
    def call(n):
        data = np.full(2, n / 10)
        result = solve(
            lambda x, scale, shift: scale * sphere(jax.nn.softplus(x - data - shift) - math.log(2)),
            space=[(-5 - n, 5 + n)] * 2,
            method=rs.DE(16, weight=0.6 + n / 100, crossover=1 if n % 2 else np.float64(0.9)),
            args=(1.0 + n, np.full(2, n / 20)),
            seed=n,
            max_evals=3000 + n,
            target=n * 1e-12,
        )
        np.testing.assert_allclose(result.x, n * 0.15, atol=1e-3)

    call(0)
    with count_compilations() as compiled:
        for n in range(1, 21):
            call(n)
    assert compiled == []


def test_a_captured_array_is_neither_compiled_in_nor_kept():
    table = np.random.default_rng(0).random((300, 300))
    alive = weakref.ref(table)
    result = solve(lambda x, table=table: sphere(jnp.dot(table, x[0] * table[0])))
    assert result.fun < 1e-6
    del table
    gc.collect()
    assert alive() is None


def test_float64_after_float32_on_the_same_data():
    data = np.array([1 / 3, np.pi])

    def fun(x):
        return sphere(x - data)

    assert solve(fun).x.dtype == np.float32
    np.testing.assert_allclose(solve(fun, dtype=jnp.float64).x, data, rtol=1e-13)
    assert solve(fun).x.dtype == np.float32 and not jax.config.jax_enable_x64


def overwrites(x):
    x[0] = 1
    return x[1]


def fills_numpy(x):
    out = np.zeros(1)
    out[0] = x[0]
    return out[0]


@pytest.mark.parametrize(
    "fun",
    [
        lambda x: scipy.special.j0(x[0]),
        lambda x: x[0] if x[1] > 0 else 0.0,
        lambda x: math.sin(x[0]),
        lambda x: x[x > 0].sum(),
        lambda x: [1, 2][x.argmin()],
        overwrites,
        fills_numpy,
    ],
)
def test_an_untraceable_function_points_to_host(fun):
    with pytest.raises(TypeError, match=r"cannot trace the objective(.|\n)*rs\.host"):
        solve(fun)
    with pytest.raises(TypeError, match=r"cannot trace the constraint(.|\n)*rs\.host"):
        solve(sphere, constraints=fun)


def test_the_users_own_error_arrives_unchanged():
    with pytest.raises(KeyError, match="missing"):
        solve(lambda point: point["missing"], space={"a": (0, 1)})
