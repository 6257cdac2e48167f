"""Each operator's invariants, against definitions written out in plain Python."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_mean, assert_shares, context, domain_of, scores, stream
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import rsjax as rs
from rsjax import operators as ops
from rsjax.operators import draws, permutations, ranking
from rsjax.protocols import Rule, Scores

N = 50_000


def part_of(space):
    return domain_of(space).parts()[0]


def children(crossover, space, a, b):
    part, a, b = part_of(space), *(jnp.tile(jnp.float32(x), (N, 1)) for x in (a, b))
    return np.asarray(crossover(a, b, crossover.draw(stream(), N, part), part))


def mutants(mutation, space, point):
    part = part_of(space)
    points = jnp.tile(jnp.float32(point), (N, 1))
    return np.asarray(mutation(points, mutation.draw(stream(), N, part), part))


@jax.jit
def rankings(scored, rule):
    names = ranking.best_index, ranking.order, ranking.ranks, ranking.mean_ranks
    return [function(scored, rule) for function in names]


@pytest.mark.parametrize("size", [1, 7, 70, 300])
@given(seed=st.integers(0, 2**32), slack=st.sampled_from([0.0, 1.0]))
def test_ranking_is_a_stable_sort_by_violation_then_value(size, seed, slack):
    value, violation = np.random.default_rng(seed).choice([0, 1, 2, 5, np.inf], (2, size))
    best, order, ranks, mean = rankings(Scores(value, violation), Rule(slack))
    keys = list(zip(np.where(violation <= slack, 0, violation), value, strict=True))
    expected = sorted(range(size), key=keys.__getitem__)
    assert best == expected[0] and order.tolist() == expected
    np.testing.assert_array_equal(ranks, np.argsort(expected))
    np.testing.assert_array_equal(
        mean / 2 + 1, stats.rankdata([sorted(keys).index(k) for k in keys])
    )


def test_rise_is_never_nan_and_never_wraps():
    rise = Rule().rise(scores(np.inf, np.inf, 1), scores(np.inf, 1, 3), np.float32)
    assert rise.tolist() == [0, np.inf, -2]
    new, old = Scores(jnp.array([2**24 + 1, 2**31 - 1])), Scores(jnp.array([2**24, -(2**31)]))
    assert Rule().rise(new, old, np.float32).tolist() == [1, 2**32]


def test_donors_are_distinct_and_uniform_even_among_four():
    picks = np.asarray(
        jax.vmap(lambda s: jnp.stack(draws.distinct_others(stream().at(s), 4, 3)))(jnp.arange(N))
    )
    for member in range(4):
        orders, index = np.unique(picks[:, :, member], axis=0, return_inverse=True)
        assert list(map(tuple, orders)) == list(itertools.permutations(set(range(4)) - {member}))
        assert_shares(index, [1 / 6] * 6)


@pytest.mark.parametrize("mask", [draws.binomial_mask, draws.exponential_mask])
def test_crossover_masks_at_the_extreme_rates(mask):
    single = np.asarray(mask(stream(), N, 5, 0.0))
    assert np.all(single.sum(1) == 1) and mask(stream(), N, 5, 1.0).all()
    assert_shares(single.argmax(1), [0.2] * 5)


def test_crossover_mask_lengths():
    assert_shares(
        draws.binomial_mask(stream(), N, 5, 0.3).sum(1) - 1, stats.binom.pmf(range(5), 4, 0.3)
    )
    runs = np.asarray(draws.exponential_mask(stream(), N, 5, 0.5))
    assert_shares(runs.sum(1) - 1, [1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 16])
    assert np.all((runs != np.roll(runs, 1, axis=1)).sum(1) <= 2)


@pytest.mark.parametrize(
    ("selection", "values", "shares"),
    [
        (ops.Roulette(), (-5, 0, 5), (2 / 3, 1 / 3, 0)),
        (ops.Roulette(), (2, 2, 2), (1 / 3,) * 3),
        (ops.Roulette(), (np.inf, 1, 1), (0, 0.5, 0.5)),
        (ops.Roulette(), (np.inf,) * 3, (1 / 3,) * 3),
        (ops.Rank(), (9, -1, 0), (0, 2 / 3, 1 / 3)),
        (ops.Rank(1.5), (9, -1, 0), (1 / 6, 1 / 2, 1 / 3)),
        (ops.Rank(), (2, 2, 2), (1 / 3,) * 3),
        (ops.Tournament(2), (9, -1, 0), (1 / 9, 5 / 9, 3 / 9)),
        (ops.Tournament(3), (9, -1, 0), (1 / 27, 19 / 27, 7 / 27)),
        (ops.Tournament(2), (2, 2, 2), (1 / 3,) * 3),
        (ops.Truncation(0.5), (9, -1, 4, 0), (0, 0.5, 0, 0.5)),
    ],
)
def test_selection_chances(selection, values, shares):
    noise = selection.draw(stream(), len(values), N)
    assert_shares(selection(scores(*values), noise, context([(0, 1)])), shares)


def test_uniform_and_n_point_crossover():
    assert_mean(children(ops.Uniform(0.3), rs.Binary(6), [0] * 6, [1] * 6), 0.3)
    for n in (1, 2, 9):
        cuts = np.diff(children(ops.NPoint(n), rs.Binary(6), [0] * 6, [1] * 6)) != 0
        assert np.all(cuts.sum(1) == min(n, 5))
        assert_mean(cuts, min(n, 5) / 5)


def test_sbx_has_its_spread_law():
    child = children(ops.SBX(eta=3, rate=1), [(-9, 9)], [-1], [1])[:, 0]
    law = stats.kstest(np.abs(child), lambda b: np.where(b < 1, b**4 / 2, 1 - b**-4.0 / 2))
    assert law.pvalue > 1e-3
    assert_mean(child > 0, 0.5)


def test_real_mutations_have_their_laws():
    steps = mutants(ops.Gaussian(rate=0.25, scale=0.1), [(0, 1), (0, 50)], [0, 0]) / [0.1, 5]
    assert_mean(steps != 0, 0.25)
    assert stats.kstest(steps[steps != 0], "norm").pvalue > 1e-3
    steps = mutants(ops.Polynomial(rate=1, eta=5), [(0, 2)], [0])[:, 0] / 2
    assert stats.kstest(np.abs(steps), stats.beta(1, 6).cdf).pvalue > 1e-3
    assert_mean(steps, 0)


def test_discrete_mutations_always_change_the_value():
    assert np.abs(mutants(ops.Gaussian(rate=1, scale=1e-6), rs.Integer(0, 9), [4]) - 4).min() == 1
    assert_shares(mutants(ops.Reset(rate=1), rs.Choice(range(4)), [2]), [1 / 3, 1 / 3, 0, 1 / 3])
    assert_mean(mutants(ops.Reset(), rs.Binary(20), [0] * 20).sum(1), 1)


def plain_order(a, b, start, stop):
    rest = [item for item in b[stop:] + b[:stop] if item not in a[start:stop]]
    return rest[len(a) - stop :] + a[start:stop] + rest[: len(a) - stop]


def plain_mapped(a, b, start, stop):
    def mend(item):
        return mend(b[a.index(item)]) if item in a[start:stop] else item

    return [a[at] if start <= at < stop else mend(b[at]) for at in range(len(a))]


def plain_cycle(a, b, *_):
    child, parents = {}, itertools.cycle([a, b])
    for at in range(len(a)):
        parent = None if at in child else next(parents)
        while at not in child:
            child[at], at = parent[at], a.index(b[at])
    return [child[at] for at in range(len(a))]


@pytest.mark.parametrize("size", [1, 2, 5])
@pytest.mark.parametrize(
    ("ours", "plain"),
    [(permutations.order_crossover, plain_order), (permutations.mapped_crossover, plain_mapped),
     (lambda a, b, *_: permutations.cycle_crossover(a, b), plain_cycle)],
)  # fmt: skip
def test_permutation_crossovers_at_every_cut(ours, plain, size):
    a = np.random.default_rng(0).permutation(size).tolist()
    cases = [(a, list(b), *cuts) for b in itertools.permutations(range(size))
             for cuts in itertools.combinations(range(size + 1), 2)]  # fmt: skip
    made = jax.jit(jax.vmap(ours))(*map(np.array, zip(*cases, strict=True)))
    assert made.tolist() == [plain(*case) for case in cases]
    assert np.all(np.sort(made) == np.arange(size))


@pytest.mark.parametrize("crossover", [ops.Order(), ops.PMX(), ops.Cycle()])
def test_permutation_crossovers_mix_their_parents(crossover):
    a, b = [0, 1, 2, 3, 4], [1, 0, 4, 2, 3]
    made = children(crossover, rs.Permutation(5), a, b)
    assert np.all(np.sort(made) == np.arange(5)) and set(map(tuple, made)) - {tuple(a), tuple(b)}


def test_permutation_mutations_reach_exactly_their_neighbours():
    items = [3, 0, 4, 1, 2]
    expected = {ops.Swap: set(), ops.Insert: set(), ops.Reversal: set()}
    for i, j in itertools.permutations(range(5), 2):
        swapped, moved, (low, high) = list(items), list(items), sorted((i, j))
        swapped[i], swapped[j] = items[j], items[i]
        moved.insert(j, moved.pop(i))
        expected[ops.Swap].add(tuple(swapped))
        expected[ops.Insert].add(tuple(moved))
        expected[ops.Reversal].add((*items[:low], *items[low : high + 1][::-1], *items[high + 1 :]))
    for mutation, neighbours in expected.items():
        assert set(map(tuple, mutants(mutation(rate=1), rs.Permutation(5), items))) == neighbours
