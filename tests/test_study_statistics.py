"""The statistics of studies and races, against closed forms, simulation and SciPy."""

import itertools

import numpy as np
import pytest
from helpers import assert_mean
from scipy import stats

import rsjax as rs
from rsjax.operators.learners import upper_bound
from rsjax.study import ranks, runtimes, share_budget
from rsjax.study.runs import MethodFacts, ProblemFacts, Runs


def study_of(errors, times=None):
    """A study whose runs make one improvement each. The axes are (problems, methods, chains)."""
    times = np.ones(errors.shape, int) if times is None else times
    spent, ones = np.full(errors.shape[2], 100), np.ones(errors.shape[2], int)
    return rs.Study(
        [ProblemFacts(f"p{i}", 1, 0, True, 0) for i in range(len(errors))],
        [MethodFacts(f"m{i}", {}) for i in range(errors.shape[1])],
        [[Runs(spent, ones, *cell) for cell in zip(*row, strict=True)]
         for row in zip(times, errors, strict=True)],
        max_evals=100, seed=0,
    )  # fmt: skip


@pytest.fixture(scope="module")
def blind():
    """Pure random search on the cone, where a point meets a target t with chance t**2."""
    cone = rs.problems.Problem("cone", rs.problems.cone(2), rs.Ball(2), optimum=0)
    return rs.compare(cone, rs.PureRandomSearch(), chains=30_000, max_evals=128, seed=0)


@pytest.mark.parametrize("target", [0.05, 0.1, 0.2])
def test_intervals_cover_the_truth_of_pure_random_search(blind, target):
    chance, rng = 1 - (1 - target**2) ** 128, np.random.default_rng(0)
    covered = []
    for times in blind.hitting_times(target).reshape(600, 50):
        low, high = runtimes.running_time_interval(times, np.full(50, 128), 128, 0.95, rng)
        rate = runtimes.wilson_interval(int(np.isfinite(times).sum()), 50, 0.95)
        covered.append([low <= target**-2 <= high, rate[0] <= chance <= rate[1]])
    # Three standard errors; an interval for a count cannot have exactly its nominal rate.
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.03)


@pytest.mark.parametrize("chance", [1, 0.99, 0.9, 0.3])
def test_the_interval_allows_for_rare_and_dear_misses(chance):
    rng, spent = np.random.default_rng(0), np.full(25, 20_000)
    times = np.where(rng.random((200, 25)) < chance, rng.poisson(500, (200, 25)), np.inf)
    low, high = np.transpose(
        [runtimes.running_time_interval(row, spent, 20_000, 0.95, rng) for row in times]
    )
    truth = 500 + 20_000 * (1 - chance) / chance
    assert np.mean((low <= truth) & (truth <= high)) > 0.88
    assert np.median(high) < 6 * truth


def test_a_summary_finds_the_laws_of_pure_random_search(blind):
    row = blind.summary(0.1, confidence=0.9999).iloc[0]
    assert row.ert_low < 100 < row.ert_high < 1.07 * row.ert_low
    assert row.success_low < 1 - 0.99**128 < row.success_high
    assert row.error_median == pytest.approx(np.sqrt(1 - 0.5 ** (1 / 128)), rel=0.015)
    n, p, z = row.runs, row.success_rate, stats.norm.isf(0.00005)
    wilson = (p + z * z / (2 * n) - z * np.sqrt(p * (1 - p) / n + (z / n) ** 2 / 4)) / (
        1 + z * z / n
    )
    assert row.success_low == pytest.approx(wilson)
    lengths = blind.run_lengths(0.1)
    np.testing.assert_allclose(lengths["solved"], 1 - 0.99 ** lengths["nfev"], atol=0.01)


def test_a_search_without_memory_gains_nothing_from_restarts_or_copies(blind):
    assert blind.restarts(0.1, least_successes=5000)["gain"].item() == pytest.approx(1, abs=0.04)
    # Copies that hit in the same step waste a little, as time is discrete.
    assert blind.portfolio(0.1, blind.labels * 3)["gain"].item() == pytest.approx(0.99, abs=0.02)
    assert blind.portfolio(0.1)["gain"].item() == pytest.approx(1)


def test_the_best_restart_time():
    times = np.repeat([1.0, 1000.0], [10, 90])
    assert runtimes.expected_running_time(times, times) == 900.1
    assert runtimes.best_restart(times, times, 10) == (1, 10)
    assert runtimes.best_restart(times, times, 11) == (1000, 900.1)
    rng = np.random.default_rng(0)
    times, spent = np.ceil(rng.lognormal(3, 2, 200)), rng.integers(50, 300, 200)
    times[times > spent] = np.inf
    costs = {
        t: np.minimum(np.minimum(times, spent), t).sum() / (times <= t).sum() for t in range(1, 300)
    }
    assert runtimes.best_restart(times, spent, 1) == min(costs.items(), key=lambda pair: pair[1])


def test_a_portfolio_matches_an_enumeration_of_its_rounds():
    rng, shares, members = np.random.default_rng(0), np.array([0.2, 0.5, 0.3]), []
    for _ in shares:
        times, spent = rng.integers(1, 200, 7).astype(float), rng.integers(20, 100, 7)
        members.append((np.where(times <= spent, times, np.inf), spent))
    cost = successes = 0
    for runs in itertools.product(*map(np.transpose, members)):
        times, spent = np.transpose(runs)
        clock = np.min(times / shares)
        cost, successes = (
            cost + np.minimum(clock * shares, spent).sum(),
            successes + (clock < np.inf),
        )
    assert runtimes.portfolio_running_time(members, shares) == pytest.approx(cost / successes)


def test_pairwise_tests_match_a_direct_computation():
    errors = np.random.default_rng(0).integers(8, size=(2, 3, 30)) + np.array([[0.0], [0], [3]])
    errors[0, 2, :5] = np.inf
    table = study_of(errors).pairwise()
    pairs = [pair for problem in errors for pair in itertools.combinations(problem, 2)]
    p = np.array([stats.mannwhitneyu(a, b).pvalue for a, b in pairs])
    wins = [np.mean((a[:, None] < b) + 0.5 * (a[:, None] == b)) for a, b in pairs]
    holm = [min(1, max(q * np.sum(p >= q) for q in p if q <= own)) for own in p]
    np.testing.assert_allclose(table[["a12", "pvalue", "pvalue_holm"]].T, [wins, p, holm])
    assert table["winner"].fillna("").tolist() == ["", "m0", "m1"] * 2


def test_with_a_target_speed_counts_and_misses_come_last():
    errors = np.array([[[1e-9, 1e-9, 1e-9], [1e-4, 1e-4, 1e-4], [1.0, 1.0, 1.0]]])
    study = study_of(errors, np.array([[[90] * 3, [50] * 3, [1] * 3]]))
    assert study.pairwise()["a12"].tolist() == [1, 1, 1]
    assert study.pairwise(1e-3)["a12"].tolist() == [0, 1, 1]
    assert study.friedman(1e-3).ranks.index.tolist() == ["m1", "m0", "m2"]


def test_friedman_matches_scipy_and_the_published_critical_difference():
    errors = np.random.default_rng(0).integers(5, size=(14, 4, 3)) + np.arange(4.0)[:, None] // 2
    test, medians = study_of(errors).friedman(), np.median(errors, axis=2)
    np.testing.assert_allclose(test[1:3], stats.friedmanchisquare(*medians.T))
    np.testing.assert_allclose(
        test.ranks.sort_index(), stats.rankdata(medians, axis=1).mean(axis=0)
    )
    assert test.critical_difference == pytest.approx(2.569 * np.sqrt(20 / 84), rel=1e-3)
    assert ranks.friedman(np.tile(np.arange(5), (7, 1)))[1] == pytest.approx(7 * 4)


def test_f_race_drops_by_ranks_alone_and_rarely_by_chance():
    rng = np.random.default_rng(0)
    costs = rng.normal(size=(12, 5)) + np.array([0, 0.1, 3, 4, 0])
    assert ranks.survivors(costs, 0.95).tolist() == [True, True, False, False, True]
    warped = np.exp(costs * rng.uniform(0.1, 9, (12, 1)))
    np.testing.assert_array_equal(ranks.survivors(warped, 0.95), ranks.survivors(costs, 0.95))
    assert ranks.survivors(costs[:, [3, 0]], 0.95).tolist() == [False, True]
    assert ranks.survivors(np.array([[1, np.inf]] * 8 + [[np.inf] * 2]), 0.95).tolist() == [1, 0]
    assert all(ranks.survivors(np.ones((9, methods)), 0.95).all() for methods in (2, 3))
    assert_mean([not ranks.survivors(c, 0.95).all() for c in rng.random((1000, 20, 4))], 0.05)


def test_a_race_of_64_settings_matches_their_sweep_at_a_quarter_of_the_cost():
    problem, options = rs.problems.rastrigin(3, shift=True), {"max_evals": 600}
    grid = rs.DE(12, weight=rs.sweep(np.arange(2, 10) / 10), crossover=rs.sweep(np.arange(8) / 7))
    full = rs.compare(problem, grid, chains=50, seed=0, **options)
    race = rs.race(problem, grid, seed=1, **options)
    assert race.nfev == 600 * race.table["runs"].sum() <= full.nfev.sum() / 4
    assert race.best is next(iter(race.survivors.values())) and len(race.survivors) < 32
    best = rs.DE(12, **full.methods[np.median(full.errors[0], axis=1).argmin()].parameters)
    duel = rs.compare(problem, {"race": race.best, "sweep": best}, chains=50, seed=2, **options)
    assert duel.pairwise()["winner"].item() != "sweep"


@pytest.mark.parametrize(
    ("rule", "target"), [("friedman", 1e-3), ("interval", None), ("threshold", None)]
)
def test_every_rule_prefers_the_better_method(rule, target):
    (problem,) = rs.problems.bbob(2, functions=1)
    methods = {"blind": rs.PureRandomSearch(), "DE": rs.DE(10)}
    race = rs.race(problem, methods, max_evals=300, total_evals=15_000, rule=rule, target=target,
                   seed=0)  # fmt: skip
    assert race.best is methods["DE"] and race.nfev <= 15_000
    assert race.result.fun == pytest.approx(problem(race.result.x), abs=1e-12)
    if rule == "friedman":  # Six straight wins are the fewest that Wilcoxon's test accepts.
        assert race.table["runs"].tolist() == [6, 6] and list(race.survivors) == ["DE"]
    else:
        assert race.table["runs"][0] > 1.5 * race.table["runs"][1]


def test_bandits_seek_the_best_mean_or_the_best_single_reward():
    rng = np.random.default_rng(0)

    def pull(arm):
        return rng.uniform(0.9, 1) * (rng.random() < 0.2) if arm else rng.uniform(0.5, 0.6)

    assert share_budget(pull, 2, 5000, "threshold").arms.mean() == pytest.approx(0.85, abs=0.04)
    assert share_budget(pull, 2, 5000, "interval").arms.mean() == pytest.approx(0.02, abs=0.015)
    bound = upper_bound(0.3, 17, 5.0)
    assert 17 * (bound - 0.3) ** 2 == pytest.approx(2 * 5 * bound)
    with pytest.raises(ValueError, match=r"\[0, 1\]"):
        share_budget(lambda arm: 2.0, 2, 10)


def test_a_race_refuses_a_budget_too_small_to_test_anything():
    with pytest.raises(ValueError, match="total_evals >= 1000"):
        rs.race(rs.problems.sphere(2), ["DE", "PSO"], max_evals=100, total_evals=900)
