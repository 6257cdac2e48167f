"""The default method."""

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import domain_of, rastrigin, rosenbrock, sphere
from scipy.stats import ortho_group

import rsjax as rs
from rsjax.protocols import Task

ROTATION = ortho_group.rvs(6, random_state=1)


def one_of(x, case):
    z = ROTATION @ (x - 1)
    kinked = jnp.sum(jnp.geomspace(1, 1e3, 6) * jnp.abs(z))
    terraced = sphere(jnp.round(4 * z))
    hole = jnp.where(jnp.abs(x[0] - 4) < 0.01, -1.0, 0.0) + 1
    forms = [sphere(z), rosenbrock(z + 1), kinked, rastrigin(x - 1), terraced, hole]
    return jnp.select([case == index for index in range(6)], forms)


def run(case, **limits):
    return rs.minimize(one_of, [(-5, 5)] * 6, args=(case,), dtype=jnp.float64, seed=0, **limits)


@pytest.mark.xdist_group("one_of")
@pytest.mark.parametrize("case", range(6))
def test_it_solves_smooth_kinked_rugged_and_flat_objectives(case):
    assert run(case).fun < 1e-8


@pytest.mark.xdist_group("one_of")
def test_it_stops_early_only_when_no_limit_was_given():
    free = run(0)
    assert free.status == rs.Status.CONVERGED and 6000 <= free.nfev < 30_000
    assert "Portfolio(Restarts(QuasiNewton), Restarts(CMAES), CoordinateSearch)" in repr(free)
    assert run(0, max_evals=60_000).nfev == 60_000


@pytest.mark.parametrize("budget", [1, 2, 5, 39, 40, 41, 300])
@pytest.mark.parametrize("dim", [1, 10, 200])
@pytest.mark.parametrize("gradient", [False, True])
def test_any_budget_has_room_for_the_first_step(budget, dim, gradient):
    task = Task(domain_of([(0, 1)] * dim), budget, has_gradient=lambda: gradient)
    assert rs.Auto().prepare(task).batch_size <= budget


def test_ask_and_tell_gets_full_batches():
    search = rs.Search([(-5, 5)] * 4, max_evals=600)
    state, asked = search.init(0), 0
    while not search.done(state):
        x, state = search.ask(state)
        state, asked = search.tell(state, np.sum(np.square(x), axis=1)), asked + len(x)
    assert asked == 600 and search.result(state).fun < 1e-4
