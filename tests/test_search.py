"""Ask and tell."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import sphere

import rsjax as rs

BOX = rs.Real(-5, 5, shape=2)


def test_a_python_loop_takes_the_same_steps_as_minimize():
    def weight(bits):
        return (bits * np.arange(-10, 10) ** 3).sum(-1)

    search = rs.Search(rs.Binary(20), rs.GA(10), max_evals=203, value_dtype=int)
    state, counted = search.init(7), 0
    while not search.done(state):
        x, state = search.ask(state)
        counted += int(search.active(state).sum())
        state = search.tell(state, weight(np.asarray(x)).tolist())
    told = search.result(search.tell(state, np.full(10, -(10**6))))
    whole = rs.minimize(weight, rs.Binary(20), rs.GA(10), max_evals=203, seed=7)
    assert (told.fun, told.nfev, told.seed) == (whole.fun, counted, 7) and counted == 203
    np.testing.assert_array_equal(told.x, whole.x)


def test_under_jit_vmap_and_scan():
    search = rs.Search(
        {"p": BOX}, rs.CrossEntropy(64), max_evals=6400, n_constraints=1, maximize=True
    )

    def chain(key):
        def step(state, _):
            x, state = search.ask(state)
            return search.tell(state, -jax.vmap(sphere)(x["p"]), constraints=1 - x["p"][:, 0]), None

        return search.result(jax.lax.scan(step, search.init(key), length=100)[0])

    results = jax.jit(jax.vmap(chain))(jax.random.split(jax.random.key(0), 5))
    np.testing.assert_allclose(results.fun, -1, atol=1e-2)
    assert results.feasible.all() and len(set(np.asarray(results.x["p"][:, 1]))) == 5


def test_constraints_need_no_declaration_in_a_python_loop():
    search = rs.Search(BOX, rs.DE(16), max_evals=2000)
    state = search.init(0)
    while not search.done(state):
        x = np.asarray(search.ask(state)[0])
        state = search.tell(state, (x**2).sum(1), constraints=np.array([1, 2]) - x)
    np.testing.assert_allclose(search.result(state).x, [1, 2], atol=1e-3)
    with pytest.raises(ValueError, match="same number every time"):
        search.tell(state, np.zeros(16))


def test_labels_reach_a_python_loop():
    search = rs.Search(rs.Choice(["a", "b"]), rs.GA(16))
    x, state = search.ask(search.init(0))
    assert search.result(search.tell(state, x == "a")).x == "b"


def test_misuse_is_named():
    search = rs.Search(BOX, rs.DE(16))
    state = search.init(0)
    with pytest.raises(ValueError, match="16 values"):
        search.tell(state, np.zeros(15))
    with pytest.raises(TypeError, match="value_dtype"):
        search.tell(state, np.full(16, 2**24 + 1))
    with pytest.raises(ValueError, match="n_constraints=1"):
        jax.jit(search.tell)(state, jnp.zeros(16), jnp.zeros(16))
    with pytest.raises(ValueError, match="64-bit"):
        rs.Search(BOX, dtype=jnp.float64)


def test_the_state_of_the_method_can_be_read():
    search = rs.Search([(-1, 1)] * 3, rs.DE(8))
    points, state = search.ask(search.init(0))
    members = search.method_state(search.tell(state, np.arange(8.0)))
    np.testing.assert_array_equal(members.points, points)
    np.testing.assert_array_equal(members.scores.value, np.arange(8))
    batch = search.method_state(jax.vmap(search.init)(jnp.arange(2)))
    np.testing.assert_array_equal(batch.points[0], points)
