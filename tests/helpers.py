"""Objectives and checks that several test files share."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rsjax.protocols import Context, Rule, Scores
from rsjax.randomness import Stream, seed_words
from rsjax.spaces.layout import Layout

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
needs_data = pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="no public instances")


def sphere(x):
    return jnp.sum(x**2)


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def rastrigin(x):
    return jnp.sum(x**2 + 10 - 10 * jnp.cos(2 * jnp.pi * x))


def stream(seed=0, dtype=np.float32):
    return Stream(seed_words(seed), 0, np.zeros(2, np.uint32), dtype)


def domain_of(space):
    return jax.device_put(Layout(space).domain(np.dtype(np.float32)))


def context(space, progress=0.0, step=1):
    """What an unconstrained float32 run would tell a method."""
    worst = Scores(jnp.float32(np.inf))
    return Context(domain_of(space), Rule(), worst, jnp.float32(progress), jnp.uint32(step))


def scores(*values):
    return Scores(jnp.asarray(values, jnp.float32).ravel())


def assert_mean(samples, expected, errors=4.5):
    """The mean of independent samples is within some standard errors of `expected`."""
    samples = np.asarray(samples, float)
    error = samples.std(axis=0, ddof=1) / np.sqrt(len(samples))
    gap = np.abs(samples.mean(axis=0) - expected)
    assert np.all(gap <= errors * error), f"{samples.mean(axis=0)} is not {expected} ± {error}"


def assert_shares(draws, expected, errors=4.5):
    """Integer draws take the values 0, 1, ... in the expected shares, and no others."""
    draws, expected = np.asarray(draws).ravel().astype(int), np.asarray(expected, float)
    shares = np.bincount(draws, minlength=len(expected)) / len(draws)
    assert len(shares) == len(expected)
    error = np.sqrt(expected * (1 - expected) / len(draws))
    assert np.all(np.abs(shares - expected) <= errors * error + 1e-12), f"{shares} vs {expected}"
