"""Models that predict an objective from evaluated points, for `rs.Surrogate`."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import cho_solve

from rsjax.settings import Settings

MOST_FOR_INTERACTIONS = 20  # coordinates


class Sample(NamedTuple):
    """Evaluated points, moved and stretched to about mean 0 and covariance I."""

    points: Array  # (slots, dim)
    values: Array  # (slots,): from 0 for the best to 1 for the worst
    weights: Array  # (slots,): up to 1, higher for better points; 0 for an empty slot


class Regressor(Settings):
    """A model of the objective. A subclass gives `predict`, and mostly `fit`."""

    def slots(self, dim: int) -> int:
        """How many of the latest points it learns from."""
        return 8 * dim + 10

    def start(self, dim: int, dtype: Any) -> Any:
        """What the first fit gets as `former`, for a model that goes on from its last fit."""
        return None

    def fit(self, sample: Sample, former: Any) -> Any:
        """The fitted model: any pytree of fixed shapes. `former` is the last one."""
        return sample

    def predict(self, fitted: Any, points: Array) -> Array:
        """A value for each row of `points`, both on the scales of the sample."""
        raise NotImplementedError

    def lowest(self, fitted: Any, dim: int) -> Array | None:
        """A point worth trying because the model is low there; None if it cannot tell."""
        return None


class Linear(Regressor):
    """A plane, fitted by weighted least squares."""

    def slots(self, dim: int) -> int:
        return 2 * dim + 4

    def fit(self, sample: Sample, former: Any) -> Array:
        return _ridge(_plane(sample.points), sample.values, sample.weights, _faint(sample))

    def predict(self, fitted: Array, points: Array) -> Array:
        return _product(_plane(points), fitted)


class Quadratic(Regressor):
    """A quadratic response surface, fitted by weighted least squares.

    While there are too few points to fix it, it is the fit nearest to a round bowl. Beyond 20
    coordinates it has no products of two different ones.
    """

    def slots(self, dim: int) -> int:
        return int(1.6 * (2 * dim + 1 + len(_pairs(dim)[0]))) + 4

    def fit(self, sample: Sample, former: Any) -> Array:
        terms, dim = self._terms(sample.points), sample.points.shape[1]
        stiffness = np.repeat([1.0, 30.0, 300.0], [dim + 2, dim, terms.shape[1] - 2 * dim - 2])
        prior = stiffness.astype(terms.dtype) * _faint(sample)
        return _ridge(terms, sample.values, sample.weights, prior)

    def predict(self, fitted: Array, points: Array) -> Array:
        return _product(self._terms(points), fitted)

    def lowest(self, fitted: Array, dim: int) -> Array:
        slope, squares = fitted[1 : dim + 1], fitted[dim + 1] + fitted[dim + 2 : 2 * dim + 2]
        half = jnp.diag(squares).at[_pairs(dim)].set(fitted[2 * dim + 2 :])
        # Where the surface is no bowl, the Cholesky factor and so the point are NaN.
        return -cho_solve((jnp.linalg.cholesky(half + half.T), True), slope)

    @staticmethod
    def _terms(points: Array) -> Array:
        first, second = _pairs(points.shape[1])
        bowl = jnp.sum(points**2, axis=1, keepdims=True)
        return jnp.hstack([_plane(points), bowl, points**2, points[:, first] * points[:, second]])


class LocallyWeighted(Regressor):
    """Bayesian locally weighted regression: for each query, a fit to the points near it.

    The fit is a plane and a square for each coordinate, with a Gaussian prior on the coefficients,
    and the prediction is the posterior mean. A point's noise grows with its distance.

    Args:
        bandwidth: The deviation of the Gaussian kernel, over the typical distance to the query.
        prior: The precision of the coefficients, over that of the nearest point.
    """

    bandwidth: float = 0.5
    prior: float = 1e-3

    def check(self) -> None:
        self.check_number("bandwidth", 0, above=True)
        self.check_number("prior", 0, above=True)

    def predict(self, fitted: Sample, points: Array) -> Array:
        def at(point: Array) -> Array:
            offsets, held = fitted.points - point, fitted.weights > 0
            squares = jnp.sum(offsets**2, axis=1)
            reach = 2 * self.bandwidth**2 * jnp.mean(squares, where=held)
            beyond = squares - jnp.min(squares, where=held, initial=np.inf)
            weights = jnp.where(held, fitted.weights * jnp.exp(-beyond / reach), 0)
            level = jnp.sum(weights * fitted.values) / weights.sum()
            terms = jnp.hstack([_plane(offsets), offsets**2])
            return level + _ridge(terms, fitted.values - level, weights, self.prior)[0]

        return jax.vmap(at)(points)


class NeighbourMean(Regressor):
    """The mean value of the `count` nearest points, weighted by inverse squared distance."""

    count: int = 5

    def check(self) -> None:
        self.check_count("count")

    def slots(self, dim: int) -> int:
        return max(super().slots(dim), self.count)

    def predict(self, fitted: Sample, points: Array) -> Array:
        squares = jnp.sum((points[:, None] - fitted.points) ** 2, axis=2)
        nearness = jnp.where(fitted.weights > 0, 1 / (squares + 1e-12), 0)
        nearness, index = lax.top_k(nearness, self.count)
        return jnp.sum(nearness * fitted.values[index], axis=1) / nearness.sum(axis=1)


class Perceptron(Regressor):
    """A network with one hidden layer of softplus units, trained further after each evaluation.

    Args:
        hidden: The number of units.
        epochs: Passes over the sample in each fit.
        optimizer: An Optax transformation. Default: `optax.adam(0.02)`.
    """

    hidden: int = 32
    epochs: int = 20
    optimizer: Any = None

    def check(self) -> None:
        self.check_count("hidden")
        self.check_count("epochs")
        self.check_optimizer("optimizer")

    @property
    def _optimizer(self) -> Any:
        import optax

        return optax.adam(0.02) if self.optimizer is None else self.optimizer

    def start(self, dim: int, dtype: Any) -> Any:
        inner = np.random.default_rng(0).normal(0, dim**-0.5, (dim + 1, self.hidden))
        layers = jnp.asarray(inner, dtype), jnp.zeros(self.hidden + 1, dtype)
        return layers, self._optimizer.init(layers)

    def fit(self, sample: Sample, former: Any) -> Any:
        def loss(layers: Any) -> Array:
            misses = self.predict((layers, None), sample.points) - sample.values
            return jnp.sum(sample.weights * misses**2) / jnp.maximum(sample.weights.sum(), 1)

        def epoch(_: Array, fitted: Any) -> Any:
            layers, memory = fitted
            steps, memory = self._optimizer.update(jax.grad(loss)(layers), memory, layers)
            return jax.tree.map(jnp.add, layers, steps), memory

        return lax.fori_loop(0, self.epochs, epoch, former)

    def predict(self, fitted: Any, points: Array) -> Array:
        inner, outer = fitted[0]
        sums = _product(_plane(points), inner)
        return _product(_plane(jax.nn.softplus(sums)), outer) / self.hidden**0.5


def _pairs(dim: int) -> tuple[np.ndarray, np.ndarray]:
    first, second = np.triu_indices(dim if dim <= MOST_FOR_INTERACTIONS else 0, 1)
    return first.astype(np.int32), second.astype(np.int32)


def _plane(points: Array) -> Array:
    return jnp.pad(points, ((0, 0), (1, 0)), constant_values=1)


def _product(a: Array, b: Array) -> Array:
    return jnp.matmul(a, b, precision="highest")


def _faint(sample: Sample) -> float:
    """A prior that only keeps the equations solvable."""
    return float(np.finfo(sample.points.dtype).eps) ** 0.6


def _ridge(terms: Array, values: Array, weights: Array, prior: Any) -> Array:
    weighted = terms.T * weights
    normal = _product(weighted, terms)
    # The second term outweighs the rounding errors, which could make the matrix indefinite.
    normal += jnp.diag(prior + 30 * np.finfo(terms.dtype).eps * jnp.diag(normal))
    factor = lax.linalg.cholesky(normal, symmetrize_input=False)
    return cho_solve((factor, True), _product(weighted, values))
