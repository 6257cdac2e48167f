"""Balls and polytopes."""

import math
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from rsjax.randomness import Stream
from rsjax.spaces.base import Body, as_floats, namespace, require_inside

# Points keep this many roundings away from a curved or slanted face, so that the user's own
# arithmetic also finds them inside.
_MARGIN = 4
_GUESS_SLACK = _MARGIN * 2.0**-23  # A guess on the surface may have been rounded to float32.


class Ball(Body):
    """Points of `dim` coordinates no farther than `radius` from the origin."""

    dim: int
    radius: float = 1.0

    def check(self) -> None:
        self.check_count("dim")
        self.check_number("radius", 0, 1e30, above=True)

    @property
    def kind(self) -> str:
        return "ball"

    @property
    def point_shape(self) -> tuple[int, ...]:
        return (self.dim,)

    @property
    def centre(self) -> Any:
        return jnp.zeros(self.dim, jnp.result_type(self.radius))

    def encode(self, value: Any) -> Any:
        x = as_floats(value, "it")
        inside = (x * x).sum(-1) ** 0.5 <= self.radius * (1 + _GUESS_SLACK)
        require_inside(inside, x, "inside the ball")
        return x

    def cast(self, dtype: np.dtype) -> Self:
        shrink = 1 - (_MARGIN + math.log2(self.dim)) * float(np.finfo(dtype).eps)
        return self.evolve(radius=namespace(self.radius).asarray(self.radius * shrink, dtype))

    def limits(self) -> tuple[Any, Any]:
        high = namespace(self.radius).full(self.dim, self.radius)
        return -high, high

    def reach(self, z: Array, direction: Array) -> Array:
        z, direction = z / self.radius, direction / self.radius
        a, b = jnp.sum(direction**2, -1), jnp.sum(z * direction, -1)
        room = jnp.maximum(1 - jnp.sum(z**2, -1), 0)
        root = jnp.sqrt(b * b + a * room)
        # Each form of the root avoids cancellation on its own side.
        return jnp.where(a > 0, jnp.where(b > 0, room / (root + b), (root - b) / a), jnp.inf)

    def sample(self, rng: Stream, count: int) -> Array:
        direction = rng.normal((count, self.dim))
        length = self.radius * rng.uniform((count, 1)) ** (1 / self.dim)
        return direction * length / jnp.linalg.norm(direction, axis=-1, keepdims=True)


class Polytope(Body):
    """Points with `A @ x <= b`. The set must be bounded and have an interior.

    Uniform points come from a Hit-and-Run walk, so they are close to uniform rather than exact.
    """

    A: Any
    b: Any

    def check(self) -> None:
        faces, offsets = as_floats(self.A, "Polytope's A"), as_floats(self.b, "Polytope's b")
        if faces.ndim != 2 or offsets.shape != faces.shape[:1] or faces.size == 0:
            raise ValueError(
                "Polytope needs A of shape (faces, dim) and b of shape (faces,);"
                f" got {faces.shape} and {offsets.shape}."
            )
        if namespace(faces, offsets) is jnp:
            raise ValueError("Polytope needs concrete A and b: build it outside jit and vmap.")
        if not (np.isfinite(faces).all() and np.isfinite(offsets).all()):
            raise ValueError("Polytope needs finite A and b.")
        norms = np.linalg.norm(faces, axis=1)
        if np.any(offsets[norms == 0] < 0):
            raise ValueError("Polytope is empty: no x has A @ x <= b.")
        real = norms > 0
        faces, offsets = faces[real] / norms[real, None], offsets[real] / norms[real]
        low, high = _bounding_box(faces, offsets)
        centre, axes = _inner_ellipsoid(faces, offsets, low, high)
        vars(self).update(A=faces, b=offsets, _low=low, _high=high, _centre=centre, _axes=axes)

    @property
    def kind(self) -> str:
        return "polytope"

    @property
    def point_shape(self) -> tuple[int, ...]:
        return self.A.shape[1:]

    @property
    def centre(self) -> Any:
        return vars(self)["_centre"]

    def encode(self, value: Any) -> Any:
        x = as_floats(value, "it")
        fits = x.shape[-1:] == self.point_shape
        require_inside(
            fits and x @ self.A.T <= self.b + self._rounding(np.float32), x, "in the polytope"
        )
        return x

    def cast(self, dtype: np.dtype) -> Self:
        offsets = self.b - self._rounding(dtype)
        if np.any(self.A @ self.centre >= offsets):
            raise ValueError(f"Polytope is too thin for {dtype}; pass dtype=jnp.float64.")
        arrays = {name: vars(self)[name] for name in vars(self)["_leaves"]} | {"b": offsets}
        return self.evolve(**{name: array.astype(dtype) for name, array in arrays.items()})

    def limits(self) -> tuple[Any, Any]:
        return vars(self)["_low"], vars(self)["_high"]

    def reach(self, z: Array, direction: Array) -> Array:
        height, speed = (jnp.matmul(x, self.A.T, precision="highest") for x in (z, direction))
        room = jnp.maximum(self.b - height, 0)
        return jnp.min(jnp.where(speed > 0, room / speed, jnp.inf), axis=-1)

    def sample(self, rng: Stream, count: int) -> Array:
        walk = rng.spawn()

        def hit_and_run(step: Array, z: Array) -> Array:
            draws = walk.at(step)
            # Directions follow the body's own shape, so a long thin one mixes as fast as a round.
            direction = draws.normal(z.shape) @ vars(self)["_axes"]
            back, forth = self.reach(z, -direction), self.reach(z, direction)
            return z + (draws.uniform(count) * (back + forth) - back)[:, None] * direction

        steps = min(32 + 4 * self.size**2, 4096)
        return lax.fori_loop(0, steps, hit_and_run, jnp.tile(self.centre, (count, 1)))

    def _rounding(self, dtype: Any) -> np.ndarray:
        extent = np.abs(self.A) @ np.abs(self.limits()).max(0)
        return _MARGIN * np.finfo(dtype).eps * extent


def _bounding_box(faces: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    axes = np.eye(faces.shape[1])
    low = np.array([_lowest(axis, faces, offsets) @ axis for axis in axes])
    high = np.array([_lowest(-axis, faces, offsets) @ axis for axis in axes])
    return low, high


def _lowest(cost: np.ndarray, faces: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    from scipy.optimize import linprog

    solution = linprog(cost, faces, offsets, bounds=(None, None), options={"presolve": False})
    if solution.status == 2:
        raise ValueError("Polytope is empty: no x has A @ x <= b.")
    if solution.status != 0:
        raise ValueError("Polytope is unbounded: add faces that limit every direction.")
    return solution.x


def _inner_ellipsoid(
    faces: np.ndarray, offsets: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The analytic centre, and the axes of the Dikin ellipsoid there, as rows."""
    width, dim = high - low, len(low)
    faces, offsets = faces * width, offsets - faces @ low  # in the unit box
    norms = np.linalg.norm(faces, axis=1)
    deepest = np.zeros(dim + 1)
    if width.min() > 0:
        deepest = _lowest(-np.eye(dim + 1)[-1], np.c_[faces / norms[:, None], np.ones(len(norms))],
                          offsets / norms)  # fmt: skip
    if deepest[-1] < 1e-9:
        raise ValueError(
            "Polytope has no interior. Express an equality by dropping a variable,"
            " or with constraints=rs.Equality(...)."
        )
    centre = deepest[:-1]
    for _ in range(100):  # Damped Newton steps on the logarithmic barrier stay inside.
        scaled = faces / (offsets - faces @ centre)[:, None]
        step = np.linalg.lstsq(scaled, np.ones(len(scaled)))[0]
        centre = centre - step / (1 + np.linalg.norm(scaled @ step))
    _, stiffness, directions = np.linalg.svd(scaled, full_matrices=False)
    return low + centre * width, directions / stiffness[:, None] * width
