"""Bounds and closed forms that are not the law of a count."""

from typing import Any, NamedTuple

import numpy as np

from rsjax.theory.checks import chance, finite, one, positive, whole, within


class LipschitzBounds(NamedTuple):
    """Bounds for one class of functions.

    Attributes:
        share, log_share: Lower bounds on p and on ln p. The second never underflows.
        random_mean: An upper bound on the mean evaluations of pure random search.
        adaptive_mean, adaptive_variance: Upper bounds for the iterations of pure adaptive search.
    """

    share: Any
    log_share: Any
    random_mean: Any
    adaptive_mean: Any
    adaptive_variance: Any


def lipschitz_bounds(dim: Any, lipschitz: Any, diameter: Any, accuracy: Any) -> LipschitzBounds:
    """What holds for every function with this Lipschitz constant on a convex set.

    The target is a value within `accuracy` of the minimum, not a distance from the minimiser.
    Then p >= (accuracy / (lipschitz * diameter))^dim.
    """
    span = np.log(positive(lipschitz, "lipschitz")) + np.log(positive(diameter, "diameter"))
    depth = whole(dim, "dim", 1) * np.maximum(span - np.log(positive(accuracy, "accuracy")), 0)
    with np.errstate(over="ignore"):
        return LipschitzBounds(np.exp(-depth), -depth, np.exp(depth), 1 + depth, depth)


def annealing_bound(p: Any, alpha: Any) -> Any:
    """At most 1 + ln(1/p)/(1 - alpha) Boltzmann draws on average, if each fails at most `alpha`."""
    return 1 - np.log(chance(p, "p")) / (1 - within(alpha, "alpha", 0, 1, "[)"))


def relative_improvement(value: Any, minimum: Any, maximum: Any) -> Any:
    """z = (maximum - value)/(value - minimum).

    In z, the iterates of pure adaptive search form a Poisson process whose mean up to z is
    ln(1/p) at `value_at_improvement(z, minimum, maximum)`.
    """
    value, minimum = finite(value, "value"), finite(minimum, "minimum")
    above = positive(value - minimum, "value - minimum")
    return within(maximum - value, "maximum - value", 0, np.inf, "[)") / above


def value_at_improvement(z: Any, minimum: Any, maximum: Any) -> Any:
    """The inverse of `relative_improvement`."""
    minimum = finite(minimum, "minimum")
    return minimum + positive(maximum - minimum, "maximum - minimum") / (
        1 + within(z, "z", 0, np.inf)
    )


def best_without_repetition(values: Any, evaluations: int) -> float:
    """The mean best of `evaluations` distinct points, over all rearrangements of `values`."""
    ordered = np.sort(np.ravel(finite(values, "values")))
    count = one(whole(evaluations, "evaluations", 1), "evaluations")
    within(count, "evaluations", 1, len(ordered))
    all_missed = np.cumprod(np.maximum(1 - count / np.arange(len(ordered), 1, -1), 0))
    return float(ordered[0] + np.diff(ordered) @ all_missed)


def tour_share(cities: Any, symmetric: bool = True) -> Any:
    """p for one best tour: 1/(cities - 1)!, and twice that where the reversed tour ties."""
    from scipy.special import rgamma

    return (2 if symmetric else 1) * rgamma(whole(cities, "cities", 3))


def ball_moment(dim: Any, power: Any = 2) -> Any:
    """E |X|^power = dim/(dim + power) for X uniform in the unit ball, the limit of Hit-and-Run."""
    dim = whole(dim, "dim", 1)
    return dim / (dim + within(power, "power", 0, np.inf, "[)"))


def quadratic_boltzmann_mean(dim: Any, temperature: Any) -> Any:
    """The mean of f above its minimum, dim * T/2, on any unconstrained convex quadratic.

    2 (f - minimum)/T is chi-square with `dim` degrees of freedom. On a bounded space, see
    `Landscape.boltzmann_mean`.
    """
    return whole(dim, "dim", 1) * positive(temperature, "temperature") / 2


def grover_success(p: Any, rotations: Any) -> Any:
    """The chance sin^2((2 rotations + 1) asin(sqrt p)) that Grover's search measures a target."""
    angle = np.arcsin(np.sqrt(within(p, "p", 0, 1)))
    return np.sin((2 * whole(rotations, "rotations", 0) + 1) * angle) ** 2
