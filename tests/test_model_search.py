"""MRAS, score-gradient search, PBIL, UMDA, MIMIC and evolutionary programming.

Models are seen as a user sees them: through the points that `Search.ask` gives.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import assert_mean, assert_shares, context, scores, sphere, stream

import rsjax as rs

LINE = rs.Real(start=0, scale=3**0.5)  # whose first model is the standard normal


def samples(method, space, values, steps, chains=1, x0=None):
    """Points and active flags, as (chains, steps + 1, members, ...). `values(x, step)` is told."""
    search = rs.Search(space, method, max_evals=10**8, x0=x0)

    def advance(state, step):
        x, state = search.ask(state)
        return search.tell(state, 1.0 * values(x, step)), (x, search.active(state))

    def run(seed):
        return jax.lax.scan(advance, search.init(seed), jnp.arange(steps + 1))[1]

    return jax.tree.map(np.asarray, jax.jit(jax.vmap(run))(jnp.arange(chains)))


def moments(x):
    """Each chain's mean and mean square."""
    return np.stack([x.mean(axis=1), np.mean(x**2, axis=1)], axis=1)


def mras(**settings):
    plain = {"smoothing": 1, "stretch": 0, "least_elites": 1, "elite": 1}
    return rs.MRAS(pop_size=4000, first_size=4000, **plain | settings)


@pytest.mark.parametrize(("start", "covariance"), [(0, "diagonal"), (1, "full")])
def test_mras_fits_the_reference_wherever_it_sampled(start, covariance):
    # Step 0 holds the threshold above every later value. Step 1 has rate * k = 2.
    method = mras(rate=2, covariance=covariance, exploration=0.3)
    space = rs.Real(start=start, scale=3)
    x, _ = samples(method, space, lambda x, k: jnp.where(k == 0, 1e3 + (x > 9), x**2), 2, 64)
    first = np.array([start, start**2 + 3])
    assert_mean(moments(x[:, 2]), 0.7 * np.array([0, 1 / 4]) + 0.3 * first)
    # The same sample, weighted without 1/h or with the tilt's sign reversed, is fitted wrongly.
    for weights in (np.exp(-2 * x[:, 1] ** 2), np.exp(2.0 * x[:, 1].clip(-4, 4) ** 2)):
        with pytest.raises(AssertionError):
            assert_mean(np.average(x[:, 1] ** 2, axis=1, weights=weights), 1 / 4)


def test_mras_weights_undo_a_correlated_model():
    def values(x, k):  # Step 0 selects a diagonal band; step 1 is a round bowl.
        return jnp.where(k == 0, 1e3 + (jnp.abs(x[:, 0] - x[:, 1]) > 2), jnp.sum(x**2, axis=1))

    method = mras(rate=2, covariance="full", exploration=0, elite=0.4, epsilon=1e9)
    x = samples(method, rs.Real(start=0, scale=3, shape=2), values, 2, 64)[0]
    assert np.corrcoef(x[:, 1].reshape(-1, 2).T)[0, 1] > 0.6
    assert_mean(np.einsum("cpi,cpj->cij", x[:, 2], x[:, 2]) / 4000, np.eye(2) / 4)


def test_mras_weights_undo_the_chances_of_letters():
    def values(x, k):  # Step 0 favours zeros; in step 1 the reference is exp(-ones).
        return 1.0 * x.sum(axis=1) + 1e3 * (k == 0)

    method = mras(rate=1, exploration=0, elite=0.3, epsilon=1e9)
    x = samples(method, rs.Binary(6), values, 2, 64)[0]
    assert x[:, 1].mean() < 0.3
    assert_mean(x[:, 2].mean(axis=1), 1 / (1 + np.e))


def test_mras_threshold_quantile_and_size():
    ctx = context(LINE)
    method = rs.MRAS(pop_size=25, first_size=20, elite=0.5, least_elites=3, epsilon=1)
    state = method.start(jnp.zeros((25, 1)), ctx)[1]
    update = jax.jit(lambda state, told: method.update(state, state.drawn, told, ctx))
    # The least value of a ramp, and then the threshold, the quantile and the size that follow.
    for least, *expected in [(0, 9, 0.5, 20), (-1, 8, 0.5, 20), (4, 7, 0.2, 20), (5, 7, 0.2, 22),
                             (4.75, 7, 0.2, 25), (50, 7, 0.2, 25), (0, 4, 0.2, 25)]:  # fmt: skip
        told = scores(least + np.arange(25)).or_worst(jnp.arange(25) < state.reference.size)
        before, state = state, update(state, told)
        threshold, elite, size, *_ = state.reference
        assert [threshold.value, elite, size] == pytest.approx(expected)
        assert (least == 50) == (state.models[0].deviation == before.models[0].deviation).all()


def test_mras_grows_its_sample_when_stuck():
    _, active = samples(rs.MRAS(pop_size=40, first_size=30), LINE, lambda x, k: 0 * x + k, 5)
    assert active[0].sum(axis=1).tolist() == [30, 30, 33, 37, 40, 40]


def test_score_gradient_is_unbiased():
    # Step 0 ties, so step 1 samples N(0, 1). There E f = 2 m + m^2 + s^2, for mean m, deviation s.
    method = rs.ScoreGradientSearch(pop_size=4, optimizer=optax.sgd(1e-3), shaping="value")
    ctx = context(LINE)
    first = method.start(jnp.zeros((4, 1)), ctx)[1]

    def step(normals):
        proposal, state = method.generate(first, [normals], ctx)
        x = proposal.points
        model = method.update(state, x, scores(100 + 2 * x + x**2), ctx).models[0]
        return jnp.concatenate([model.mean, jnp.log(model.deviation)]) / -1e-3

    # The gradient in (m, ln s) is (2, 2), and the Fisher information is (1, 2).
    assert_mean(
        jax.jit(jax.vmap(step))(jax.random.normal(jax.random.key(0), (100_000, 4, 1))), [2, 1]
    )


def test_score_gradient_steps_logits_by_the_natural_gradient():
    method = rs.ScoreGradientSearch(pop_size=2000, optimizer=optax.sgd(1.0), shaping="value")
    costs = np.array([0.0, 0.3, -0.2])
    x = samples(
        method, rs.Choice([0, 1, 2], shape=20), lambda x, k: jnp.array(costs)[x[:, 0]], 1, 64
    )
    shares = np.mean(x[0][:, 1, :, 0, None] == np.arange(3), axis=1)
    assert_mean(shares, np.exp(-costs) / np.exp(-costs).sum())


def test_score_gradient_takes_any_optax_transformation():
    rate = optax.cosine_decay_schedule(0.3, 300, 0.1)
    optimizer = optax.chain(optax.clip_by_global_norm(1), optax.adamw(rate, weight_decay=1e-6))
    space = {"x": rs.Real(-5, 5, shape=4), "bits": rs.Binary(10)}
    result = rs.minimize(
        lambda p: sphere(p["x"] - 1) + p["bits"].sum(),
        space,
        rs.ScoreGradientSearch(optimizer=optimizer),
        max_evals=15_000,
        seed=0,
    )
    assert result.fun < 1e-4


def test_pbil_follows_its_winner():
    x = samples(rs.PBIL(pop_size=40, mutation=0), rs.Binary(2), lambda x, k: -x[:, 0], 12, 1000)[0]
    assert_mean(x[..., 0].mean(axis=2), 1 - 0.9 ** np.arange(13) / 2)
    assert_mean(x[:, -1, :, 1].mean(axis=1), 0.5)


def test_pbil_mutation_shifts_toward_a_random_letter():
    method = rs.PBIL(pop_size=40, rate=1, mutation=0.5, shift=0.4)
    x = samples(method, rs.Choice([0, 1, 2, 3]), lambda x, k: x, 1, 4000, x0=0)[0]
    assert_mean(np.mean(x[:, 1, :, None] == np.arange(4), axis=1), [0.85, 0.05, 0.05, 0.05])


def test_umda_samples_the_clamped_frequencies_of_the_better_half_alone():
    def values(x, k):
        return jnp.where(k < 3, 1, -1) * (10 * x[:, 0] + x[:, 1:4].sum(axis=1)) + x[:, 4] / 2

    x = samples(rs.UMDA(pop_size=40), rs.Binary(8), values, 5, 1000)[0]
    for k in range(5):
        told = np.asarray(jax.vmap(values, (0, None))(x[:, k], k))
        better = np.take_along_axis(x[:, k], np.argsort(told, kind="stable")[:, :20, None], axis=1)
        expected = better.mean(axis=1).clip(1 / 8, 7 / 8)
        gap = x[:, k + 1].mean(axis=1) - expected
        assert_mean(gap, 0)
        assert_mean(gap**2 - expected * (1 - expected) / 40, 0)


def test_mimic_keeps_dependencies_that_umda_loses():
    elite = np.repeat([[0] * 4, [1] * 4], 5, axis=0)

    def codes(method):
        x = samples(method, rs.Binary(4), lambda x, k: jnp.arange(20), 1, 1000, x0=elite)[0]
        return x[:, 1] @ [1, 2, 4, 8]

    assert_shares(codes(rs.MIMIC(pop_size=20, margin=0)), [0.5] + [0] * 14 + [0.5])
    assert_shares(codes(rs.UMDA(pop_size=20)), [1 / 16] * 16)


def test_mimic_samples_the_greedy_chain():
    rng = np.random.default_rng(3)
    elite = (rng.random((30, 1)) + 0.6 * rng.random((30, 4)) > [0.9, 0.5, 0.7, 1.0]).astype(int)
    elite[:, 2] += rng.random(30) < 0.3
    strings = np.array(list(np.ndindex(2, 2, 3, 2)))

    def given(at, last, x):
        alike = elite[:, last] == x[last] if last is not None else np.ones(30, bool)
        return np.mean(elite[alike, at] == x[at])

    chances, last, free = np.ones(len(strings)), None, [0, 1, 2, 3]
    while free:
        at = min(free, key=lambda at: -sum(np.log(given(at, last, x)) for x in elite))
        chances *= [given(at, last, x) for x in strings]
        last, free = at, [other for other in free if other != at]
    space = tuple(rs.Choice(range(letters)) for letters in (2, 2, 3, 2))
    method = rs.MIMIC(pop_size=60, margin=0)
    x = samples(method, space, lambda x, k: jnp.arange(60), 1, 1000, x0=tuple(elite.T))[0]
    assert_shares(np.ravel_multi_index([column[:, 1] for column in x], (2, 2, 3, 2)), chances)


def test_evolutionary_programming_sometimes_keeps_a_poor_member():
    # Steps are so small that a child shows its parent. Values are told by position.
    method = rs.EvolutionaryProgramming(pop_size=10, step=1e-5, final_step=0)
    told = jnp.array([np.arange(10), np.arange(10) + 0.5, np.zeros(10)])
    x = samples(method, rs.Real(-1, 10), lambda x, k: told[k], 2, 4000, x0=np.arange(10))[0]
    assert np.all(np.round(x[:, 1]) == np.arange(10))
    families = np.round(x[:, 2])
    assert np.all(families.min(axis=1) == 0)

    rng, place = np.random.default_rng(0), np.arange(20)
    defeats = rng.binomial(10, place / 19, (200_000, 20))
    kept = np.argsort(20 * defeats + place, axis=1)[:, :10]
    outsiders = np.sum(families >= 5, axis=1)  # always 0 under truncation
    assert_mean(outsiders, np.sum(kept >= 10, axis=1).mean())
    assert outsiders.mean() > 0.5


def test_evolutionary_programming_mutates_by_its_steps():
    method, ctx = rs.EvolutionaryProgramming(20_000, final_step=0), context(rs.Real(-9, 1, 4), 0.5)
    state = method.start(jnp.full((20_000, 4), -4.0), ctx)[1]
    proposal, state = jax.jit(
        lambda: method.generate(state, method.draw(stream(jax.random.key(0)), ctx.domain), ctx)
    )()
    assert_mean((proposal.points + 4) ** 2, 1)
    logs = np.log(state.child_steps)
    assert_mean(logs[:, :, None] * logs[:, None], 1 / 8 + np.eye(4) / 4)


@pytest.mark.parametrize("name", ["MRAS", "ScoreGradientSearch", "EvolutionaryProgramming"])
def test_defaults_solve_a_bowl_at_any_scale(name):
    result = rs.minimize(
        lambda x, scale: scale * sphere(x - 1.3),
        rs.Real(-5, 5, shape=10),
        name,
        batch_args=np.array([1e-15, 1, 1e15]),
        chains=3,
        max_evals=30_000,
        seed=0,
    )
    np.testing.assert_allclose(result.chains.x, 1.3, atol=1e-3)


@pytest.mark.parametrize("name", ["PBIL", "UMDA", "MIMIC", "MRAS", "ScoreGradientSearch"])
def test_defaults_find_a_word(name):
    word = np.arange(30) % 3
    result = rs.minimize(lambda x: jnp.sum(x != word), rs.Choice([0, 1, 2], shape=30), name,
                         chains=4, target=0, max_evals=30_000, seed=0)  # fmt: skip
    assert np.all(result.chains.fun == 0)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: rs.MRAS(pop_size=10, first_size=20), "pop_size >= 20 for first_size"),
        (lambda: rs.MRAS(rate=-1), "rate"),
        (lambda: rs.ScoreGradientSearch(optimizer=optax.adam), "Optax transformation"),
        (lambda: rs.PBIL(rate=0), "rate"),
        (lambda: rs.MIMIC(margin=0.6), "margin"),
        (lambda: rs.EvolutionaryProgramming(rivals=0), "rivals"),
    ],
)
def test_bad_settings(call, words):
    with pytest.raises((ValueError, TypeError), match=words):
        call()
