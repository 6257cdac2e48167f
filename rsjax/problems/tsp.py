"""The travelling salesman problem."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from rsjax.operators.distances import METRICS, Distances, measure
from rsjax.problems import tsplib
from rsjax.problems.exact import Combinatorial, cost_type, magnitude, numbers, require_size, square
from rsjax.problems.text import PathLike
from rsjax.settings import whole_number
from rsjax.spaces.discrete import Permutation

_MOST_TABULATED = 2048  # cities whose distances are computed in advance
_NEIGHBOURS = 10
_POOL = 64  # the nearest cities among which one of very many finds its neighbours
_SPREAD = 5  # neighbours that are chosen to lie in different directions
_SIDE = 100_000


class TSP(Combinatorial):
    """The shortest tour through all cities. A point is their order, numbered from 0.

    Args:
        distances: A square matrix, symmetric or not, of the cost from row to column. The diagonal
            is ignored, and infinity forbids an edge.
        coordinates: A row for each city. Beside `distances`, they are only kept for plots.
        metric: For coordinates: "euclidean", or one of TSPLIB's whole-number distances "EUC_2D",
            "CEIL_2D", "ATT" and "GEO".
        closed: Whether the tour returns to its start. If not, both ends are free.
        neighbours: How many near cities a move may join each city to. Default: 10, or 30 if
            distances are asymmetric.
    """

    coordinates: Any
    _points: Any
    distances: Any
    """The matrix; None for more than 2,048 cities given by coordinates."""

    def __init__(
        self,
        distances: Any = None,
        *,
        coordinates: Any = None,
        metric: str = "euclidean",
        closed: bool = True,
        neighbours: int | None = None,
        name: str = "TSP",
        optimum: float | None = None,
    ) -> None:
        if distances is None and coordinates is None:
            raise TypeError("TSP needs distances, or coordinates=.")
        if metric not in METRICS:
            raise ValueError(f"TSP needs a metric among {', '.join(METRICS)}; got {metric!r}.")
        if neighbours is not None:
            neighbours = whole_number(neighbours, "neighbours", 1, "TSP")
        self.closed, self.metric = bool(closed), metric
        self.coordinates = None if coordinates is None else _checked(coordinates, metric)
        self._points = _radians(self.coordinates) if metric == "GEO" else self.coordinates
        if distances is None and len(self._points) <= _MOST_TABULATED:
            distances = measure(self._points[:, None], self._points, metric, np)
        self.distances = None if distances is None else _matrix(distances)
        cities = len(self._points if distances is None else self.distances)
        if self.coordinates is not None and len(self.coordinates) != cities:
            raise ValueError(f"TSP got {len(self.coordinates)} coordinates for {cities} cities.")
        if distances is None:
            structure, wide = self._untabulated(neighbours or _NEIGHBOURS), True
        else:
            structure = self._tabulated(neighbours)
            wide = self.distances.dtype == np.int64 or bool(np.isinf(self.distances).any())
        self.symmetric = structure.symmetric
        self.fractional = self.distances is not None and self.distances.dtype.kind == "f"
        super().__init__(name, Permutation(cities), structure, wide, optimum)

    @classmethod
    def read(cls, path: PathLike, **options: Any) -> TSP:
        """A TSPLIB file of type TSP or ATSP. `options` are further arguments of `TSP`."""
        return cls(**tsplib.read_instance(path) | options)

    @classmethod
    def random(cls, n: int, *, seed: int = 0, symmetric: bool = True, **options: Any) -> TSP:
        """Uniform cities in a square of side 100,000, or else uniform costs from 1 to 1,000."""
        n, rng = whole_number(n, "n", 1, "TSP.random"), np.random.default_rng(seed)
        require_size(n, tsplib.MOST_CITIES if symmetric else _MOST_TABULATED, "random cities")
        options = {"name": f"TSP {n} seed {seed}"} | options
        if not symmetric:
            return cls(rng.integers(1, 1001, (n, n)), **options)
        options.setdefault("metric", "EUC_2D")
        return cls(coordinates=rng.integers(_SIDE, size=(n, 2)), **options)

    def read_tour(self, path: PathLike) -> np.ndarray:
        """The tour in a TSPLIB tour file, as a point."""
        return tsplib.read_tour(path, self.space.n)

    def write_tour(self, path: PathLike, tour: Any) -> None:
        """Save a point as a TSPLIB tour file."""
        tsplib.write_tour(path, self.checked(tour)[0], self.name)

    def value(self, x: Any, xp: Any) -> Any:
        here, there = (x, xp.roll(x, -1)) if self.closed else (x[:-1], x[1:])
        if self.distances is not None:
            return xp.asarray(self.distances)[here, there].sum()
        points = xp.asarray(self._points)
        return measure(points[here], points[there], self.metric, xp).sum()

    def _tabulated(self, neighbours: int | None) -> Distances:
        matrix, forbidden = self.distances, np.isinf(self.distances)
        if forbidden.any():  # One such edge must outweigh any tour, yet leave sums their digits.
            longest = np.abs(np.where(forbidden, 0, matrix)).max(axis=1).sum()
            matrix = np.where(forbidden, 2 * longest + 1, matrix)
        symmetric, cities = np.array_equal(matrix, matrix.T), len(matrix)
        neighbours = neighbours or _NEIGHBOURS * (1 if symmetric else 3)
        pool = np.broadcast_to(np.arange(cities), matrix.shape)
        if cities > _MOST_TABULATED:
            last = min(max(_POOL, neighbours), cities - 1)
            pool = np.stack([np.argpartition(row, last)[: last + 1].copy() for row in matrix])
        near = _near(lambda a, b: matrix[a, b], pool, neighbours, symmetric, self.closed)
        matrix = matrix if self.closed else np.pad(matrix, (0, 1))
        return Distances(matrix, None, "", near, symmetric, self.closed)

    def _untabulated(self, neighbours: int) -> Distances:
        from scipy.spatial import KDTree

        places = points = self._points
        if self.metric == "GEO":
            latitude, longitude = points.T
            flat = np.cos(latitude) * [np.cos(longitude), np.sin(longitude)]
            places = np.stack([*flat, np.sin(latitude)], axis=1)
        pool = KDTree(places).query(places, min(max(_POOL, neighbours + 1), len(points)))[1]

        def between(a: np.ndarray, b: np.ndarray) -> np.ndarray:
            return measure(points[a], points[b], self.metric, np)

        near = _near(between, pool, neighbours, True, self.closed)
        padded = points if self.closed else np.pad(points, ((0, 1), (0, 0)))
        return Distances(None, padded, self.metric, near, True, self.closed, _along_curve(points))


def _checked(coordinates: Any, metric: str) -> Any:
    points = numbers(coordinates, "coordinates").astype(np.float64)
    if points.ndim != 2 or (metric != "euclidean" and points.shape[1] != 2):
        legal = "a row" if metric == "euclidean" else "two numbers"
        raise ValueError(f"coordinates must have {legal} for each city; got shape {points.shape}.")
    require_size(len(points), tsplib.MOST_CITIES, "cities")
    if np.abs(points).max() > 1e12:
        raise ValueError("coordinates can be at most 1e12 in size.")
    return points


def _radians(coordinates: Any) -> Any:
    """TSPLIB writes degrees and minutes as DDD.MM, and has its own value of pi."""
    if coordinates is None:
        return None
    degrees = np.trunc(coordinates)
    return 3.141592 * (degrees + 5 * (coordinates - degrees) / 3) / 180


def _along_curve(points: np.ndarray) -> np.ndarray:
    """The order in which Sierpinski's curve visits the cities, by two of their coordinates."""
    x, y = ((points - points.min(axis=0)) / (np.ptp(points, axis=0).max() or 1))[:, [0, -1]].T
    second = x > y
    x, y, key = np.where(second, 1 - x, x), np.where(second, 1 - y, y), second.astype(np.int64)
    for _ in range(24):  # Halve the triangle twice, and map the part onto the whole.
        far = x + y > 1
        x, y = 2 * np.where(far, 1 - y, x), 2 * np.where(far, x, y)
        high = y > 1
        x, y, key = np.where(high, y - 1, x), np.where(high, 1 - x, y), 4 * key + 2 * far + high
    return np.argsort(key).astype(np.int32)


def _matrix(distances: Any) -> Any:
    matrix = square(distances, "distances").copy()
    np.fill_diagonal(matrix, 0)
    matrix = numbers(matrix, "distances", infinite=True)
    return matrix.astype(cost_type(magnitude(np.abs(matrix).max(axis=1)), matrix), copy=False)


def _near(
    between: Callable[..., np.ndarray], pool: np.ndarray, count: int, symmetric: bool, closed: bool
) -> np.ndarray:
    """Each city's neighbours from its row of `pool`, nearest first.

    The nearest alone would never lead out of a cluster. So a few are taken in turn as the nearest
    city that is no nearer to one already taken.
    """
    cities = len(pool)
    own, count = np.arange(cities)[:, None], min(count, cities - 1)
    lengths = np.where(pool == own, np.inf, between(own, pool))
    priority, hidden = lengths.copy(), (pool == own) | (lengths == 0)
    for _ in range(min(_SPREAD, count // 2) if symmetric else 0):
        pick = np.where(hidden, np.inf, lengths).argmin(axis=1)[:, None]
        priority[own, pick] = np.where(hidden[own, pick], priority[own, pick], -np.inf)
        hidden |= between(pool[own, pick], pool) < lengths
        hidden[own, pick] = True
    chosen = np.argpartition(priority, max(count - 1, 0), axis=1)[:, : max(count, 1)]
    near = pool[own, chosen[own, np.argsort(lengths[own, chosen], axis=1, kind="stable")]]
    if not closed:  # The city that closes the path is next to all.
        near = np.hstack([np.full((cities, 1), cities), near])
        near = np.vstack([near, np.linspace(0, cities - 1, near.shape[1]).astype(int)])
    return near.astype(np.int32)
