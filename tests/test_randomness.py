import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_mean, assert_shares, stream
from scipy import stats

from rsjax.operators.supply import drawn
from rsjax.randomness import Stream, _normal, halves, philox, seed_words


def test_philox_gives_the_published_answer():
    zero = np.uint32(0)
    words = philox(jnp.zeros(2, np.uint32), [zero] * 4)
    assert [int(word) for word in words] == [0x5F6FB709, 0x0D893F64, 0x4F121F81, 0x4F730A48]


def test_philox_at_ten_rounds_is_the_one_in_jax():
    key, zero = jax.random.key(3, impl="philox4x32"), np.uint32(0)
    ours = philox(jax.random.key_data(key), [zero, zero, zero, np.uint32(9)], rounds=10)
    np.testing.assert_array_equal(ours[:2], jax.random.key_data(jax.random.fold_in(key, 9)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_uniforms_and_normals_have_their_laws(dtype):
    with jax.enable_x64(True):
        uniform, normal = (
            np.asarray(x) for x in (stream(0, dtype).uniform(10**6), stream(1, dtype).normal(10**6))
        )
    assert uniform.dtype == normal.dtype == dtype and 0 < uniform.min() < uniform.max() < 1
    assert stats.kstest(uniform, "uniform").pvalue > 1e-3 < stats.kstest(normal, "norm").pvalue


def test_the_normal_inverse_is_exact_into_the_tails():
    levels = np.unique(np.geomspace(1, 2**23, 500).astype(np.uint32)) - 1
    expected = stats.norm.isf((levels + 0.5) / 2**24)
    np.testing.assert_allclose(_normal(jnp.asarray(levels << 9 | 1)), expected, atol=3e-6)


def test_integers_flags_and_halves():
    assert_shares(stream().integers(7, 10**5), [1 / 7] * 7)
    assert_shares(stream().bernoulli(0.01, 10**5), [0.99, 0.01])
    assert stream().bernoulli(1.0, 10**5).all() and not stream().bernoulli(0.0, 10**5).any()
    high, low = halves(stream().bits(10**5), np.float32)
    assert_shares((high * 3).astype(int) * 3 + (low * 3).astype(int), [1 / 9] * 9)


def test_neighbouring_streams_are_uncorrelated():
    def draws(seed=0, step=0, row=0, chain=0):
        return Stream(seed_words(seed), step, np.array([row, chain], np.uint32), np.float32).normal(
            10**5
        )

    twice = stream()
    base, following = twice.normal(10**5), twice.normal(10**5)
    for other in (draws(seed=1), draws(step=1), draws(row=1), draws(chain=1), following,
                  stream().uniform(10**5), stream().spawn().normal(10**5)):  # fmt: skip
        assert_mean(base * other, 0)
        assert_mean((base**2 - 1) * other**2, 0)


def supplied(draw):
    """`draw` as the engine feeds it, for 2,000 chains."""

    def chain(index):
        place = jnp.stack([0 * index, index])
        return drawn(draw, Stream(seed_words(0), 0, place, np.float32))

    return jax.tree.map(np.asarray, jax.jit(jax.vmap(chain))(jnp.arange(2000, dtype=np.uint32)))


@pytest.mark.parametrize("size", [5, 130, 1000])
def test_the_engines_supply_gives_fresh_draws_of_the_right_laws(size):
    draws = supplied(lambda rng: [draw(size) for draw in (rng.uniform, rng.normal) * 2])
    levels = np.stack([*draws[::2], *map(stats.norm.cdf, draws[1::2])], axis=1)
    assert stats.kstest(levels[:200].ravel(), "uniform").pvalue > 1e-3
    correlations = np.corrcoef(levels[:, :, :130].reshape(2000, -1).T)
    assert np.abs(np.triu(correlations, 1)).max() < 5.5 / 2000**0.5


def test_tabulated_words_hide_their_rectangles():
    words = supplied(lambda rng: rng.bits((64, 16)))
    a, b, c, d = (words[:, row::2, column::2].ravel() for row in (0, 1) for column in (0, 1))
    for tie in a - b - c + d, a ^ b ^ c ^ d:
        for shift in 0, 8, 16, 24:
            assert stats.chisquare(np.bincount(tie >> shift & 255, minlength=256)).pvalue > 1e-4
