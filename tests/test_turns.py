"""Restarts, sequences and portfolios, watched through a method that marks its points."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import rastrigin, rosenbrock, sphere
from tracks import evaluated, track

import rsjax as rs
from rsjax.methods.composite.renewal import Regimes, luby
from rsjax.operators.branching import when
from rsjax.protocols import Proposal

SPACE = rs.Real(0, 1000, shape=3)


class Marker(rs.Method):
    """Proposes (its mark, its own step, where it began), and converges after `life` steps."""

    mark: float = 0.0
    life: int = 1000

    batch_size = 1

    def draw(self, rng, domain):
        return None

    def start(self, points, ctx):
        point = jnp.stack([self.mark, 0, points[0, 2]])
        return Proposal(point[None]), point

    def update(self, state, points, scores, ctx):
        return state.at[1].add(1)

    def generate(self, state, noise, ctx):
        return Proposal(state[None]), state

    def converged(self, state):
        return state[1] >= self.life


def marks(method, fun=lambda x, _: x[0], steps=64, **options):
    return evaluated(SPACE, method, fun, steps, **options)[0].T


def lengths(method, **options):
    return np.diff(np.nonzero(marks(method, **options)[1] == 0)[0]).tolist()


def test_the_luby_sequence():
    terms = jax.vmap(luby)(jnp.arange(1, 1024)).tolist()
    assert terms[:15] == [1, 1, 2, 1, 1, 2, 4, 1, 1, 2, 1, 1, 2, 4, 8] and sum(terms) == 10 * 2**9


def test_when_runs_end():
    assert lengths(rs.Restarts(Marker(), every=15)) == [15] * 4
    assert lengths(rs.Restarts(Marker(), every=3, luby=True))[:8] == [3, 3, 6, 3, 3, 6, 12, 3]
    assert lengths(rs.Restarts(Marker(life=20))) == [20] * 3
    # Each run improves for 10 steps after its first.
    falling = {"fun": lambda x, _: -jnp.minimum(x[1], 10)}
    assert lengths(rs.Restarts(Marker(), patience=7), **falling) == [18] * 3


def test_each_run_starts_elsewhere():
    assert len(set(marks(rs.Restarts(Marker(), every=2))[2])) == 32


def test_populations_double_and_small_runs_get_half():
    def sizes(alternate):
        regimes, blocks, spent = Regimes.blank(np.float32), 1, {True: [], False: []}
        for uniforms in np.random.default_rng(0).random((60, 2)):
            spent[bool(regimes.small)].append(int(blocks))
            regimes, blocks, _ = regimes.next(100.0 * blocks, uniforms, 16, alternate)
        return spent[False], spent[True]

    assert sizes(False)[0][:6] == [1, 2, 4, 8, 16, 16] and not sizes(False)[1]
    large, small = sizes(True)
    assert large[:5] == [1, 2, 4, 8, 16] and max(small) <= 8
    assert abs(sum(large) - sum(small)) <= 16


def test_hops_follow_a_funnel_that_fresh_starts_miss():
    def median(hop):
        method = rs.Restarts(rs.QuasiNewton(step=0.02), hop=hop)
        result = rs.minimize(rastrigin, [(-4, 6)] * 6, method, chains=9, max_evals=20_000, seed=0)
        return np.median(result.chains.fun)

    assert median(1.0) < 0.5 < 2.5 < median(0.0)


def test_a_sequence_hands_on_the_best_point():
    method = rs.Sequence([Marker(1.0), Marker(2.0, life=5), Marker(3.0, life=9)], [1, 2, 1])
    mark, step, origin = marks(method, max_evals=80)
    assert mark.tolist() == [1] * 20 + [2] * 5 + [3] * 9
    assert step[20] == step[25] == 0 and len(set(origin)) == 1


def test_global_then_local_beats_either():
    def median(method):
        result = rs.minimize(lambda x: rosenbrock(x) + 5 * rastrigin(x - 1), [(-5, 5)] * 4, method,
                             chains=15, max_evals=6000, dtype=jnp.float64, seed=0)  # fmt: skip
        return np.median(result.chains.fun)

    assert median(rs.Sequence(shares=(19, 1))) < 1e-12 < min(median("DE"), median("QuasiNewton"))


@pytest.mark.parametrize(("boost", "share"), [(1, 0.25), (6, 2 / 3)])
def test_a_portfolio_keeps_its_shares_and_favours_its_leader(boost, share):
    method = rs.Portfolio([Marker(1.0), Marker(2.0)], [1, 3], boost=boost)
    mark, _, origin = marks(method, steps=900)
    assert np.mean(mark == 1) == pytest.approx(share, abs=0.03) and len(set(origin)) == 2


def test_a_portfolio_ends_when_all_its_parts_have():
    method = rs.Portfolio([Marker(1.0, life=3), Marker(2.0, life=40)])
    assert np.bincount(marks(method)[0].astype(int)).tolist() == [0, 3, 40]


def test_chains_take_their_branches_separately():
    method = rs.Restarts(rs.Sequence([Marker(1.0, life=2), Marker(2.0)]), patience=4)

    def by_origin(x, _):
        return -jnp.minimum(x[1], x[2] // 100)

    together, _ = track(SPACE, method, by_origin, 40, chains=5)
    alone, _ = track(SPACE, method, by_origin, 40)
    np.testing.assert_array_equal(together[:1], alone)
    assert len({chain[:, 0, 1].tobytes() for chain in together}) > 1
    doubled = jax.vmap(jax.vmap(lambda x: when(x > 1, lambda x: 2 * x, x)))(jnp.eye(2) + 1)
    assert doubled.tolist() == [[4, 1], [1, 4]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rs.Restarts(luby=True), "needs every"),
        (lambda: rs.Restarts(rs.DE(), growth="ipop"), "needs a CMAES"),
        (lambda: rs.Restarts("DE"), "needs a Method"),
        (lambda: rs.Portfolio([]), "at least one"),
        (lambda: rs.Sequence(shares=[1, 0]), "a share above 0"),
        (lambda: rs.minimize(sphere, rs.Permutation(4), rs.Restarts(rs.DE())), "cannot search"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
