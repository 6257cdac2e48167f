"""The numbers that make one instance of a BBOB function, from the suite's own generator."""

import math
from typing import Any, NamedTuple

import numpy as np

SCHWEFEL_BEST = 420.96874637
MOST_PEAKS = 101


class Instance(NamedTuple):
    """A function is `shape(first @ (x - solution), instance) + penalty * outside(x)`.

    All instances of one dimension have the same shapes, so that one compilation serves them.
    """

    solution: Any
    first: Any
    second: Any  # a matrix for the shape's own use
    weights: Any  # and a vector
    penalty: Any
    centres: Any  # Gallagher's peaks, as (dim, peaks)
    widths: Any
    heights: Any  # logarithms, relative to the highest


def optimum_of(number: int, instance: int) -> float:
    seed = _seed(number, instance)
    ratio = _normal(1, seed)[0] / _normal(1, seed + 1)[0]
    return min(1000.0, max(-1000.0, math.floor(1e4 * ratio + 0.5) / 100))


def make_instance(number: int, instance: int, dim: int) -> Instance:
    seed, ramp = _seed(number, instance), np.linspace(0, 1, dim)
    r, q = _rotation(dim, seed + 10**6), _rotation(dim, seed)
    x = _location(dim, seed + 10**6 * (number == 12))
    stretch = max(1, math.sqrt(dim) / 8)

    def scale(condition: float) -> np.ndarray:
        return np.diag(condition ** (ramp / 2))

    fields: dict[str, Any]
    match number:
        case 1:
            fields = {}
        case 2:
            fields = {"weights": 1e6**ramp}
        case 3:
            fields = {"second": scale(10)}
        case 4:
            x[::2] = np.abs(x[::2])
            fields = {"weights": 10 ** (ramp / 2), "penalty": 100}
        case 5:
            x = 5 * np.sign(x)
            fields = {"weights": np.sign(x) * 10**ramp}
        case 6 | 13:
            fields = {"first": r @ scale(10) @ q}
        case 7:
            fields = {"first": scale(10) @ q, "second": r, "weights": 100**ramp, "penalty": 1}
        case 8:
            x, fields = 0.75 * x, {"first": stretch * np.eye(dim)}
        case 9 | 19:
            x, fields = q.sum(axis=0) / (2 * stretch), {"first": stretch * q}
        case 10:
            fields = {"first": r, "weights": 1e6**ramp}
        case 11:
            fields = {"first": r, "weights": np.where(ramp == 0, 1e6, 1)}
        case 12:
            fields = {"first": r, "second": r, "weights": np.where(ramp == 0, 1, 1e6)}
        case 14:
            fields = {"first": r, "weights": 2 + 4 * ramp}
        case 15:
            fields = {"first": r, "second": r @ scale(10) @ q}
        case 16:
            fields = {"first": r, "second": r @ scale(0.01) @ q, "penalty": 10 / dim}
        case 17 | 18:
            fields = {"first": r, "second": scale(10 if number == 17 else 1000) @ q, "penalty": 10}
        case 20:
            signs = np.where(_uniform(dim, seed) < 0.5, -1, 1)
            coupling = np.eye(dim) + 0.25 * np.eye(dim, k=-1)
            x, fields = signs * SCHWEFEL_BEST / 200, {"first": 200 * scale(10) @ coupling * signs}
        case 21 | 22:
            x, fields = _peaks(dim, seed, q, few=number == 22)
        case 23:
            fields = {"first": r @ scale(100) @ q, "penalty": 1}
        case _:
            x = np.where(_normal(dim, seed) < 0, -1.25, 1.25)
            fields = {"first": np.diag(2 * np.sign(x)), "second": r @ scale(100) @ q}
            fields["penalty"] = 1e4
    flat = np.zeros((dim, MOST_PEAKS))
    plain = Instance(x, np.eye(dim), np.eye(dim), np.ones(dim), 0, flat, flat, flat[0])
    return plain._replace(**fields)


def _peaks(dim: int, seed: int, rotation: np.ndarray, few: bool) -> tuple[Any, dict[str, Any]]:
    count, reach, top_condition = (21, 4.9, 1000) if few else (MOST_PEAKS, 5, math.sqrt(1000))
    conditions = [top_condition, *1000 ** (np.argsort(_uniform(count - 1, seed)) / (count - 2))]
    widths = [
        condition ** (np.argsort(_uniform(dim, seed + 1000 * peak)) / (dim - 1) - 0.5)
        for peak, condition in enumerate(conditions)
    ]
    places = reach * (2 * _uniform(count * dim, seed).reshape(count, dim) - 1)
    places[0] *= 0.8
    padded = np.arange(MOST_PEAKS) % count
    return places[0], {
        "first": rotation,
        "penalty": 1,
        "centres": rotation @ (places - places[0])[padded].T,
        "widths": np.array(widths)[padded].T / (2 * dim),
        "heights": np.log([1, *np.linspace(0.11, 0.91, count - 1)])[padded],
    }


def _seed(number: int, instance: int) -> int:
    return {4: 3, 18: 17}.get(number, number) + 10_000 * instance


def _uniform(count: int, seed: int) -> np.ndarray:
    """Park and Miller's generator behind a Bays-Durham shuffle."""
    modulus = 2**31 - 1
    table = [seed := seed * 16807 % modulus for _ in range(40)][:7:-1]
    drawn, draws = table[0], []
    for _ in range(count):
        slot, seed = drawn // 67108865, seed * 16807 % modulus
        drawn, table[slot] = table[slot], seed
        draws.append(drawn)
    return np.array(draws) / modulus


def _normal(count: int, seed: int) -> np.ndarray:
    radius, turn = _uniform(2 * count, seed).reshape(2, count)
    return np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * turn)


def _rotation(dim: int, seed: int) -> np.ndarray:
    q, r = np.linalg.qr(_normal(dim * dim, seed).reshape(dim, dim).T)
    return q * np.sign(np.diag(r))


def _location(dim: int, seed: int) -> np.ndarray:
    x = 8 * np.floor(1e4 * _uniform(dim, seed)) / 1e4 - 4
    return np.where(x == 0, -1e-5, x)
