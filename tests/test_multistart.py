"""The methods that list local minima."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_mean
from toy_parts import Hold, Roll, Stay
from tracks import evaluated

import rsjax as rs

SQUARE = rs.Real(0, 1, shape=2)
PLANE = rs.Real(-5, 5, shape=2)
# The published minima of Himmelblau's function, in the order that a tilt along x gives them.
HIMMELBLAU = np.array(
    [[-3.779310, -3.283186], [-2.805118, 3.131312], [3, 2], [3.584428, -1.848126]]
)


def himmelblau(x):
    return (x[0] ** 2 + x[1] - 11) ** 2 + (x[0] + x[1] ** 2 - 7) ** 2 + 0.01 * x[0]


def cells(x):
    """A basin in each unit cell, lower toward 0."""
    return jnp.floor(x) + (x % 1 - 0.5) ** 2


def ripples(x, step=None):
    return jnp.sin(9 * x[0]) * jnp.cos(11 * x[1]) + x[0]


def repeats(points):
    """Which points were seen before: with `Stay`, the starts of searches."""
    first = np.unique(points, axis=0, return_index=True)[1]
    return ~np.isin(np.arange(len(points)), first)


def radius(count, sigma=2):
    return math.sqrt(sigma * math.log(count) / count / math.pi)


def gaps(points, values):
    apart = np.linalg.norm(points[:, None] - points, axis=-1)
    return np.where(values < values[:, None], apart, np.inf).min(axis=1)


@pytest.mark.parametrize("name", ["Multistart", "MLSL", "SingleLinkage", "RandomLinkage"])
def test_the_defaults_list_every_minimum(name):
    result = rs.minimize(himmelblau, PLANE, name, max_evals=3000, seed=0)
    np.testing.assert_allclose(result.minima.x, HIMMELBLAU, atol=2e-3)
    np.testing.assert_allclose(result.minima.fun, himmelblau(result.minima.x.T), atol=1e-6)
    assert result.minima.fun[0] == result.fun and "4 listed" in repr(result)


def test_a_basin_is_found_as_often_as_its_share_says():
    method = rs.Multistart(Roll(), stop=False)
    result = rs.minimize(cells, (0, 8), method, chains=4000, max_evals=3 * 5, seed=0)
    assert_mean(result.chains.fun == 0, 1 - (7 / 8) ** 5)


@pytest.mark.parametrize(("count", "searches"), [(1, 8), (2, 17), (3, 30)])
def test_bayesian_stopping(count, searches):
    method = rs.Multistart(Roll())
    result = rs.minimize(cells, (0, count), method, chains=50, dtype=jnp.float64, seed=0)
    assert np.all(result.chains.status == rs.Status.CONVERGED)
    made = result.chains.nfev / 3
    assert np.median(made) == made.max() == searches and set(made) <= {8, 17, 30}
    assert result.minima.hits.sum() == made.sum()
    np.testing.assert_array_equal(result.minima.x, np.arange(count) + 0.5)


def test_guesses_start_searches_but_do_not_count_toward_stopping():
    log = []
    logged = rs.host(lambda x: (log.append(float(x)), (x - 0.5) ** 2)[1])
    result = rs.minimize(logged, (0, 1), rs.Multistart(Roll()), x0=[0.25, 0.75], seed=0)
    assert log[:6] == [0.25, 0.75, 0.25, 0.5, 0.75, 0.5]
    assert result.minima.hits.tolist() == [10]


@pytest.mark.parametrize("guess", [0.0, 1.0])
def test_a_guess_without_a_slope_is_listed_only_if_it_is_a_minimum(guess):
    def wells(x):
        return jnp.sum((x**2 - 1) ** 2)

    minima = rs.minimize(wells, PLANE, rs.Multistart(), x0=[guess, guess], seed=0).minima
    np.testing.assert_allclose(np.abs(minima.x), np.ones((4, 2)), atol=1e-3)
    assert minima.hits.sum() == 2 * 4**2 + 3 * 4 + 3 + 1


def test_a_plateau_holds_no_minima():
    def well(x):
        return jnp.minimum(jnp.sum((x - 1) ** 2), 4)

    result = rs.minimize(well, PLANE, rs.Multistart(), seed=0)
    np.testing.assert_allclose(result.minima.x, [[1, 1]], atol=1e-3)
    assert result.status == rs.Status.CONVERGED


def test_a_full_list_keeps_the_best_and_never_stops_early():
    method = rs.Multistart(Roll(), max_minima=3)
    result = rs.minimize(cells, (0, 20), method, max_evals=1500, seed=0)
    assert result.minima.fun.tolist() == [0, 1, 2] and result.status == rs.Status.MAX_EVALS


def test_minima_of_a_batch_are_padded_and_in_the_users_sign():
    def peaks(point, top):
        return jnp.where(point["x"] < top, -cells(point["x"]), jnp.nan)

    def run(seed):
        return rs.maximize(
            peaks,
            {"x": (0, 3)},
            rs.Multistart(Roll(), max_minima=5),
            chains=4,
            batch_args=np.array([3, 1, 0]),
            max_evals=200,
            seed=seed,
        ).minima

    plain, traced = run(0), jax.jit(run)(0)
    assert plain.fun.tolist() == [[0, -1, -2], [0, -np.inf, -np.inf], [-np.inf] * 3]
    np.testing.assert_array_equal(plain.hits > 0, np.isfinite(plain.fun))
    assert plain.x["x"][0].tolist() == [0.5, 1.5, 2.5]
    assert traced.hits.shape == (3, 5) and not traced.hits[:, 3:].any()
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b[:, :3]), plain, traced)


def test_searches_that_were_cut_short_are_not_listed():
    # Chains that reach the target go on stepping beside the others, with nothing evaluated.
    method = rs.Multistart(Roll(), stop=False)
    result = rs.minimize(cells, (0, 8), method, chains=100, target=0.1, seed=0)
    np.testing.assert_allclose(result.minima.x % 1, 0.5, atol=1e-3)
    capped = rs.minimize(cells, (0, 8), rs.Multistart(Roll(), 1), max_evals=50, seed=0)
    assert capped.minima.fun.shape == (0,)


def test_a_part_without_a_stopping_rule_is_capped():
    method = rs.Multistart(Hold(), local_evals=9, stop=False)
    result = rs.minimize(lambda p: p[0] + p[1], rs.Permutation(3), method, max_evals=1001, seed=0)
    assert result.minima.hits.sum() == 100
    assert sorted(map(tuple, result.minima.x)) == list(itertools.permutations(range(3)))
    assert result.minima.fun.tolist() == [1, 1, 2, 2, 3, 3]


def test_constrained_minima_are_feasible_and_on_the_constraint():
    result = rs.minimize(lambda x: jnp.sum(x**2), PLANE, "Multistart", seed=0,
                         constraints=lambda x: 1 - x[0] * x[1])  # fmt: skip
    assert np.all(result.minima.x.prod(axis=1) >= 1 - 1e-6)
    np.testing.assert_allclose(np.abs(result.minima.x), 1, atol=0.02)
    assert set(np.sign(result.minima.x[:, 0])) == {-1, 1}


@pytest.mark.parametrize(
    "wrap",
    [lambda part: rs.Sequence((part, Stay()), (1, 1e-9)), lambda part: rs.Restarts(part, every=31),
     lambda part: rs.Team(part, links="none", interval=7)],
)  # fmt: skip
def test_minima_survive_wrapping(wrap):
    result = rs.minimize(
        cells, (0, 4), wrap(rs.Multistart(Roll(), stop=False)), max_evals=310, seed=0
    )
    assert result.minima.fun.tolist() == [0, 1, 2, 3]
    assert 95 <= result.minima.hits.sum() <= 103


def test_other_methods_list_nothing():
    assert rs.minimize(cells, (0, 4), Hold(), max_evals=2).minima is None


def test_the_critical_distance():
    method = rs.MLSL(sigma=4)
    assert method.critical_distance(100, 2) == pytest.approx(0.24215, abs=1e-5)
    for dim in (1, 7, 60):
        ball = math.pi ** (dim / 2) / math.gamma(1 + dim / 2)
        volume = ball * float(method.critical_distance(500, dim)) ** dim
        assert volume == pytest.approx(4 * math.log(500) / 500, rel=1e-4)


def test_mlsl_searches_from_the_points_that_its_definition_names():
    # The store is smaller than the share from N = 160 on.
    method = rs.MLSL(Stay(), sample_size=40, sigma=0.5, max_samples=48)
    for points in evaluated(SQUARE, method, ripples, 430, chains=3):
        again, values, used, reconsidered = repeats(points), np.asarray(ripples(points.T)), set(), 0
        for step in range(40, 401, 40):
            drawn = np.flatnonzero(~again[:step])
            kept = drawn[np.argsort(values[drawn])][: min(math.ceil(0.3 * len(drawn) - 1e-6), 48)]
            lone = gaps(points[kept], values[kept]) > radius(len(drawn), 0.5)
            due = [index for index in kept[lone] if index not in used]
            np.testing.assert_array_equal(points[step : step + len(due)], points[due])
            assert not again[step + len(due) : step + 40].any()
            used |= set(due)
            reconsidered += sum(index < step - 40 for index in due)
        assert reconsidered


@pytest.mark.parametrize(("method", "searches"), [(rs.SingleLinkage, 1), (rs.MLSL, 2)])
def test_only_clustering_links_two_wells_over_a_low_pass(method, searches):
    method = method(Stay(), sample_size=100, share=0.5, sigma=6)
    for pass_height, expected in [(0, searches), (100, 2)]:
        result = rs.minimize(
            lambda x, height: (x**2 - 1) ** 2 + height * (jnp.abs(x) < 0.6), (-3, 3), method,
            args=np.float32(pass_height), max_evals=150, seed=0,
        )  # fmt: skip
        assert result.minima.hits.sum() == expected


def test_random_linkage_follows_its_threshold():
    (points,) = evaluated(SQUARE, rs.RandomLinkage(Stay()), ripples, 200)
    again = repeats(points)
    drawn, searched = points[:-1][~again[:-1]], again[1:][~again[:-1]]
    values = np.asarray(ripples(drawn.T))
    expected = [
        gaps(drawn[:n], values[:n])[-1] > radius(max(n, 2)) for n in range(1, len(drawn) + 1)
    ]
    assert searched.tolist() == expected and 3 < sum(expected) < 40


def test_random_linkage_between_multistart_and_records():
    always = rs.RandomLinkage(Stay(), chance=lambda gap, _: 1.0, max_samples=4)
    assert repeats(evaluated(SQUARE, always, ripples, 40)[0]).tolist() == [False, True] * 20
    records = rs.RandomLinkage(Stay(), chance=lambda gap, _: gap > 2**0.5, max_samples=4)
    again = np.array([repeats(each) for each in evaluated(SQUARE, records, ripples, 50, 500)])
    searches = np.sum(again & (np.cumsum(~again, axis=1) <= 30), axis=1)
    assert_mean(searches, np.sum(1 / np.arange(1, 31)))


def test_scatter_trials_lie_on_the_lines_through_pairs():
    # Under rising values the first points stay best, and no later trial enters the set.
    method = rs.ScatterSearch(Stay(), set_size=4, first_trials=1000)
    (points,) = evaluated(rs.Real(0, 1, shape=12), method, lambda x, step: step, 56)
    members = points[[0, 1, 20, 21]]
    for trials, (a, b) in zip(
        points[22:40].reshape(6, 3, 12), itertools.combinations(members, 2), strict=True
    ):
        along = (trials - a) @ (b - a) / np.sum((b - a) ** 2)
        np.testing.assert_allclose(trials, a + along[:, None] * (b - a), atol=1e-5)
        assert -0.5 < along[0] < 0 < along[1] < 0.5 and 1 < along[2] < 1.5
    # Then two remote points come in, and only pairs with one of them are tried.
    first = points[42] - points[0], points[40] - points[0]
    assert np.corrcoef(*first)[0, 1] == pytest.approx(-1, abs=1e-4)


@pytest.mark.parametrize(
    ("stuck_at", "raises"), [(0.19, 1), (0.43, 2), (0.72, 3), (1, 4), (1.08, 5)]
)
def test_the_merit_threshold_relaxes(stuck_at, raises):
    search = rs.Search(SQUARE, rs.ScatterSearch(Stay()), max_evals=2000)
    state, points = search.init(0), []
    for step in range(203 + 20 * raises):
        x, state = search.ask(state)
        points.append(x[0])
        state = search.tell(state, np.array([0.0 if step in (7, 200) else stuck_at]))
    assert np.flatnonzero(repeats(np.array(points))).tolist() == [200, 202 + 20 * raises]
    np.testing.assert_array_equal(points[200], points[7])


def test_the_distance_filter_follows_the_longest_way_to_a_minimum():
    # Every trial is a record, so it passes on merit.
    method = rs.ScatterSearch(Roll(), first_trials=1, wait=3)
    (points,) = evaluated(SQUARE, method, lambda x, step: -step, 300)
    step, reach, inside, shrunk = 3, np.linalg.norm(points[0] - 0.5), 0, 0
    while step < 297:
        away = np.linalg.norm(points[step] - 0.5)
        passes = away > 0.75 * reach
        assert np.all(points[step + 2] == 0.5) == passes
        inside = 0 if passes else inside + 1
        if inside == 3:
            reach, inside, shrunk = 0.8 * reach, 0, shrunk + 1
        step, reach = (step + 3, max(reach, away)) if passes else (step + 1, reach)
    assert shrunk


@pytest.mark.parametrize(
    ("build", "message"),
    [(lambda: rs.MLSL("DE"), "Method object as local"), (lambda: rs.MLSL(share=0), "share in"),
     (lambda: rs.Multistart(local_evals=0), "local_evals >= 1"),
     (lambda: rs.SingleLinkage(max_samples=10**5), "max_samples <= 4096"),
     (lambda: rs.RandomLinkage(chance=0.5), "a function as chance"),
     (lambda: rs.ScatterSearch(set_size=1), "set_size >= 2")],
)  # fmt: skip
def test_bad_settings(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()
