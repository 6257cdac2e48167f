"""Pure random search, and the two searches that never repeat a point."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_mean, assert_shares
from tracks import constant, evaluated, track

import rsjax as rs

FOUR = rs.Integer(0, 3)
ARRANGEMENTS = np.array(sorted(set(itertools.permutations([1, 2, 2, 3]))), np.int32)
MIXED = {"letter": rs.Choice([0, 1, 2]), "bits": rs.Binary(2), "count": rs.Integer([-1, 5], [2, 5]),
         "order": rs.Permutation(4)}  # fmt: skip
EXHAUSTIVE = pytest.mark.parametrize("name", ["SequentialSearch", "SearchWithoutRepetition"])


def flat(points):
    columns = [points[name] for name in MIXED]
    return np.concatenate([x.reshape(*x.shape[:2], -1) for x in columns], axis=-1)


def all_of_mixed():
    factors = range(3), *[range(2)] * 2, range(-1, 3), [5], itertools.permutations(range(4))
    return [[*head, *order] for *head, order in itertools.product(*factors)]


def assert_geometric_on_the_cone(method):
    result = rs.minimize(jnp.linalg.norm, rs.Ball(2), method, target=0.2, chains=20_000, seed=0,
                         max_evals=600)  # fmt: skip
    hits = result.chains.evals_to_target
    # The first 20 values span three batches.
    assert_shares(np.minimum(hits, 21) - 1, [*0.04 * 0.96 ** np.arange(20), 0.96**20])
    assert_mean(hits, 25)
    assert_mean((hits - 25) ** 2, 600)


def test_pure_random_search_hits_by_the_geometric_law():
    assert_geometric_on_the_cone(rs.PureRandomSearch(pop_size=7))


def test_the_law_rejects_a_radius_that_is_uniform():
    class UniformRadius(rs.PureRandomSearch):
        def draw(self, rng, domain):
            points = super().draw(rng, domain)
            return points * jnp.linalg.norm(points, axis=1, keepdims=True)

    with pytest.raises(AssertionError):
        assert_geometric_on_the_cone(UniformRadius(pop_size=7))


def test_a_tour_ties_with_its_reverse():
    angles = np.arange(5) * 2 * np.pi / 5
    cities = jnp.array([np.cos(angles), np.sin(angles)]).T

    def length(tour):
        return jnp.linalg.norm(cities[tour] - cities[jnp.roll(tour, 1)], axis=1).sum()

    result = rs.minimize(length, rs.Permutation(5), rs.PureRandomSearch(pop_size=8), target=5.9,
                         chains=4000, seed=0)  # fmt: skip
    assert_mean(result.chains.evals_to_target, 24 / 2)


def on_arrangements(method, evaluations, chains=4000):
    return rs.minimize(lambda x, values: values[x], FOUR, method, batch_args=ARRANGEMENTS, target=1,
                       max_evals=evaluations, chains=chains, seed=0).chains  # fmt: skip


def assert_no_free_lunch(method):
    for evaluations, mean_best in enumerate([2, 3 / 2, 5 / 4, 1], 1):
        chains = on_arrangements(method, evaluations)
        assert_mean(chains.fun.mean(axis=0), mean_best)
    for hits in chains.evals_to_target:
        assert_shares(np.minimum(hits, 5) - 1, [1 / 4] * 4)


def test_a_random_order_scores_alike_on_every_function():
    assert_no_free_lunch(rs.SearchWithoutRepetition(pop_size=1))


def test_repetition_does_worse():
    method = rs.PureRandomSearch(pop_size=1)
    hits = on_arrangements(method, 4).evals_to_target.reshape(-1, 1)
    assert_mean(hits <= [1, 2, 3, 4], [1 / 4, 7 / 16, 37 / 64, 175 / 256])
    with pytest.raises(AssertionError):
        assert_no_free_lunch(method)


def test_a_fixed_order_solves_three_functions_at_a_time():
    for evaluations, mean_best in enumerate([2, 3 / 2, 5 / 4, 1], 1):
        chains = on_arrangements(rs.SequentialSearch(pop_size=1), evaluations, chains=3)
        assert np.all(np.sum(chains.fun == 1, axis=0) == 3 * evaluations)
        assert chains.fun.mean() == mean_best
    assert np.all(chains.evals_to_target == ARRANGEMENTS.argmin(axis=1)[:, None] + 1)


def test_the_hitting_time_is_the_position_also_within_a_batch():
    result = rs.minimize(lambda x, at: jnp.abs(x - at), rs.Integer(0, 199), "SequentialSearch",
                         batch_args=np.arange(200), target=0)  # fmt: skip
    np.testing.assert_array_equal(result.chains.evals_to_target[:, 0], np.arange(1, 201))


def test_the_fixed_order_is_lexicographic():
    points = flat(evaluated(MIXED, rs.SequentialSearch(pop_size=50), constant, 30))
    assert points[0].tolist() == all_of_mixed()


@EXHAUSTIVE
def test_guesses_come_first_and_no_point_comes_twice(name):
    guesses = [{"letter": k, "bits": [1, 0], "count": [k, 5], "order": [2, 0, 3, 1]}
               for k in (1, 2, 1)]  # fmt: skip
    points = flat(evaluated(MIXED, name, constant, 22, chains=3, x0=guesses))
    for chain in points.tolist():
        assert chain[:2] == [[k, 1, 0, k, 5, 2, 0, 3, 1] for k in (1, 2)]
        assert sorted(chain) == all_of_mixed()


@EXHAUSTIVE
def test_it_converges_only_when_nothing_is_left(name):
    def run(max_evals, gap=-1):
        return rs.minimize(lambda x, gap: jnp.where(x <= gap, jnp.nan, x), rs.Integer(0, 99), name,
                           args=gap, max_evals=max_evals, chains=50, seed=0).chains  # fmt: skip

    for chains in run(100), run(500), run(500, gap=97):
        assert np.all(chains.status == rs.Status.CONVERGED) and np.all(chains.nfev == 100)
    assert np.all(run(99).status == rs.Status.MAX_EVALS)


def test_a_step_with_nothing_new_calls_no_host_function():
    result = rs.minimize(rs.host(float), rs.Integer(4, 4), "SequentialSearch",
                         constraints=rs.host(lambda x: -1.0))  # fmt: skip
    assert (result.x, result.nfev, result.status) == (4, 1, rs.Status.CONVERGED)


def test_all_orders_of_a_small_space_are_equally_likely():
    orders = evaluated(
        rs.Integer(0, 4), rs.SearchWithoutRepetition(pop_size=2), constant, 4, 30_000
    )
    assert_shares(np.unique(orders, axis=0, return_inverse=True)[1], [1 / 120] * 120)


def test_a_large_order_is_uniform_in_places_and_in_gaps():
    method = rs.SearchWithoutRepetition(pop_size=4)
    points = track(rs.Integer(0, 999_999), method, constant, 3, 10_000)[0][:, 1:].reshape(-1, 8)
    for values in *points.T, *np.diff(points).T % 10**6, *np.diff(points, 2).T % 10**6:
        assert_shares(values // 100_000, [0.1] * 10)
        assert_shares(values % 10, [0.1] * 10)


def test_a_large_space_is_searched_without_being_stored():
    space = {"bits": rs.Binary(200), "order": rs.Permutation(30)}
    points = evaluated(space, "SearchWithoutRepetition", constant, 40)
    bits, orders = points["bits"][0], points["order"][0]
    assert np.all(np.sort(orders) == np.arange(30))
    assert_shares(orders[:, 0], [1 / 30] * 30)
    assert_mean((bits.sum(axis=1) - 100) ** 2, 50)
    assert_mean(np.abs(np.diff(bits, axis=0)).sum(axis=1), 100)


def test_traced_bounds_are_exhausted_too():
    def run(high):
        return rs.minimize(lambda x: -x, rs.Integer(0, high), "SearchWithoutRepetition", seed=0)

    highs = np.array([0, 6, 1023, 1024, 2999])
    result = jax.vmap(run)(highs)
    np.testing.assert_array_equal(result.nfev, highs + 1)
    np.testing.assert_array_equal(result.x, highs)


def test_digits_wider_than_a_word():
    seen = []
    rs.minimize(rs.host(lambda x: seen.append(int(x)) or 0), rs.Integer(0, 2**50 - 1),
                "SearchWithoutRepetition", max_evals=2000, seed=0)  # fmt: skip
    assert len(set(seen)) == 2000
    assert_shares(np.array(seen) >> 48, [1 / 4] * 4)
