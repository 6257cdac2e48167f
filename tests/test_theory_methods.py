"""Where the theory meets the practical methods and their cooling schedules."""

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_mean
from law_checks import assert_law
from scipy import stats

import rsjax as rs
from rsjax import theory


def test_the_records_of_pure_random_search_are_pure_adaptive_search():
    logs = [[] for _ in range(1500)]

    def logged(x, row):
        logs[row].append(np.hypot(*x))
        return logs[row][-1]

    rs.minimize(rs.host(logged), rs.Ball(2), rs.PureRandomSearch(), target=0.2, max_evals=1000,
                batch_args=np.arange(len(logs)), seed=0)  # fmt: skip
    until_hit = [log[: np.argmax(np.less_equal(log, 0.2)) + 1] for log in logs]
    records = np.array([len(np.unique(np.minimum.accumulate(log))) for log in until_hit])
    assert_law(records, theory.adaptive_law(0.04))
    assert_law(np.array([len(log) for log in until_hit]), theory.random_law(0.04))


def test_improving_hit_and_run_costs_its_exact_mean():
    result = rs.minimize(jnp.linalg.norm, rs.Ball(6), rs.ImprovingHitAndRun(), target=0.3,
                         chains=4000, seed=0)  # fmt: skip
    assert_mean(result.chains.evals_to_target, theory.ihr_mean_evaluations(6, 0.3))


def test_the_adaptive_schedule_is_the_chi_square_rule():
    bowl, quantile = theory.Quadratic(np.eye(6)), stats.chi2.isf(0.3, 6)
    by_schedule, by_formula = (
        theory.annealing_adaptive_search(bowl, schedule, target=1e-100, chains=50, seed=0)
        for schedule in (rs.operators.Adaptive(alpha=0.3), lambda y: 2 * y / quantile)
    )
    np.testing.assert_allclose(by_schedule.fun, by_formula.fun)


@pytest.mark.parametrize(
    ("landscape", "target"), [(theory.Cone(5), 1e-6), (theory.Finite(np.arange(500) ** 2), 0)]
)
def test_the_analytic_schedule_keeps_its_promise(landscape, target):
    schedule = rs.operators.Analytic(alpha=0.1, lipschitz=1)
    runs = theory.annealing_adaptive_search(landscape, schedule, target=target, seed=0)
    assert runs.reached.all()
    assert np.sum(runs.n_records - 1) / np.sum(runs.iterations - 1) > 0.9
    assert runs.iterations.mean() < theory.annealing_bound(landscape.share(target), 0.1)
