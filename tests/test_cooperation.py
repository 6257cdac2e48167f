"""Memetic search, teams and nested partitions."""

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_mean, rastrigin, rosenbrock
from toy_parts import Hold, Roll, Stay, Stubborn
from tracks import evaluated, track

import rsjax as rs


def dimples(x, step=None):
    return jnp.sum((x % 1 - 0.5) ** 2)


def test_memetic_search_writes_improved_points_back():
    # With no difference added, each trial of the second generation copies a member.
    method = rs.Memetic(rs.DE(pop_size=9, weight=0.0), Roll(), share=1)
    (points,) = evaluated((0, 100), method, dimples, 3 + 18 + 3)
    first, starts, ends, second = points[:9], points[9:27:2], points[10:27:2], points[27:]
    assert len(set(first)) == 9 and len(second) == 9
    np.testing.assert_array_equal(starts, first[np.argsort(np.abs(first % 1 - 0.5))])
    assert set(second) <= set(ends) == set(np.floor(first) + 0.5)


def test_memetic_search_keeps_to_its_share():
    for share in (0.0, 0.2, 0.5):
        method = rs.Memetic(rs.PureRandomSearch(pop_size=16), Roll(), share=share)
        (points,) = evaluated((0, 100), method, dimples, 300)
        assert 2 * np.mean(points % 1 == 0.5) == pytest.approx(share, abs=0.02)


def test_memetic_search_beats_both_of_its_parts():
    def median(method):
        result = rs.minimize(rastrigin, [(-4, 6)] * 6, method, chains=9, max_evals=5000, seed=0)
        return np.median(result.chains.fun)

    assert median("Memetic") < 0.5 * min(median("DE"), median("QuasiNewton"))


def test_memetic_search_on_permutations_and_bits():
    def misplaced(p):
        return jnp.sum(p["order"] != jnp.arange(9)) + jnp.sum(p["bits"])

    method = rs.Memetic(rs.GA(pop_size=10), rs.ImprovingHitAndRun(), local_evals=100)
    space = {"order": rs.Permutation(9), "bits": rs.Binary(12)}
    assert rs.minimize(misplaced, space, method, max_evals=10_000, target=0, seed=0).success


def test_memetic_search_refuses_a_population_with_gradients():
    with pytest.raises(ValueError, match="pass QuasiNewton as local"):
        rs.minimize(rosenbrock, [(0, 1)] * 2, rs.Memetic(rs.QuasiNewton()))


def informed(member, links, size=5, rounds=6, chains=1):
    """Who holds the best point, which the first member has, after each number of exchanges."""
    team = rs.Team(member, size, interval=2, links=links)
    points = evaluated((0, 1), team, lambda x, _: x, 2 * size * rounds, chains, x0=0.0)
    return points.reshape(chains, rounds, size, 2)[..., 1] == 0


@pytest.mark.parametrize("member", [Hold(), Stubborn()])
def test_a_ring_informs_one_more_member_in_each_round(member):
    np.testing.assert_array_equal(informed(member, "ring")[0], np.tri(6, 5))


def test_gossip_spreads_at_its_rate():
    counts = informed(Hold(), "gossip", chains=2000).sum(axis=-1)
    before, after = counts[:, :-1].ravel(), counts[:, 1:].ravel()
    assert np.all(after[before == 1] == 2)
    for count in (2, 3, 4):
        assert_mean((5 - after[before == count]) / (5 - count), (1 - 1 / 4) ** count)


def test_without_links_a_team_is_independent_runs():
    assert informed(Hold(), "none").sum(axis=-1).max() == 1

    def values(method, evals, chains):
        return rs.minimize(rosenbrock, [(-2, 2)] * 3, method, chains=chains, max_evals=evals,
                           seed=0).chains.fun  # fmt: skip

    member = rs.DE(pop_size=6)
    team = values(rs.Team(member, 3, 5, "none"), 3 * 60, 1000)
    alone = values(member, 60, 3000).reshape(3, -1).min(axis=0)
    assert_mean(np.log(team) - np.log(alone), 0)


def test_a_team_converges_when_all_members_have():
    result = rs.minimize(dimples, (0, 1), rs.Team(Stay(), 3), seed=0)
    assert result.status == rs.Status.CONVERGED and result.nfev == 3
    result = rs.minimize(rosenbrock, [(-2, 2)] * 3, rs.Team(rs.QuasiNewton()), seed=0)
    assert result.status == rs.Status.CONVERGED and result.fun < 1e-8


@pytest.mark.parametrize("backtrack", ["parent", "root"])
def test_nested_partitions_back_out_of_a_wrong_leaf(backtrack):
    def two_wells(x, step):
        return jnp.where(step < 30, jnp.abs(x - 0.1), jnp.abs(x - 0.8) - 0.3)

    points, active = track((0, 1), rs.NestedPartitions(backtrack=backtrack), two_wells, 200, 20)
    assert active[:, 29, 10:20].mean() < 0.5  # a leaf has one part
    assert np.median(np.abs(points[:, 29, :10] - 0.1)) < 2e-6
    assert np.median(np.abs(points[:, -1, :10] - 0.8)) < 2e-6


def test_nested_partitions_sample_each_part_and_the_rest():
    best = np.array([0.9, 0.2])
    method = rs.NestedPartitions(parts=3, sample_size=200)
    points, _ = track([(0, 1)] * 2, method, lambda x, _: jnp.abs(x - best).sum(), 3, x0=best)
    ninths = np.floor(points[0, 2].reshape(4, 200, 2) * [9, 3])
    for part in range(3):
        assert np.all(ninths[part] == [6 + part, 0])
    rest = {(x // 3, y) for x, y in ninths[3]}
    assert rest == {(x, y) for x in range(3) for y in range(3)} - {(2, 0)}


def test_nested_partitions_on_a_mixed_space():
    def miss(p):
        return jnp.abs(p["count"] - 777) + jnp.sum(p["bits"]) + jnp.abs(p["x"] - 0.3)

    space = {"count": rs.Integer(0, 1000), "bits": rs.Binary(6), "x": (0, 1)}
    result = rs.minimize(miss, space, "NestedPartitions", chains=9, max_evals=10_000, seed=0)
    assert np.median(result.chains.fun) < 1e-5
