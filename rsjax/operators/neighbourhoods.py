"""The sets of moves that local searches choose from, and the protocol for their costs.

A point here is a vector of 32-bit integers: levels from 0, or a permutation's items.
"""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from rsjax.operators import permutations
from rsjax.operators.kernels import get, put
from rsjax.protocols import LETTERS
from rsjax.settings import Settings
from rsjax.spaces.domain import Domain

Move = tuple[Any, ...]
_STRIDES = 3  # sizes of an integer's step


class Neighbourhood(Settings):
    """Numbers the moves of one permutation, or of consecutive variables with levels."""

    kinds: ClassVar[frozenset[str]] = frozenset({"permutation"})
    changes_only_ends: ClassVar[bool] = False

    def size(self, domain: Domain) -> int:
        """How many moves there are."""
        return domain.dim * (domain.dim - 1) // 2

    def move(self, x: Array, index: Array, domain: Domain) -> tuple[Move, Any]:
        """The move with this number, and whether it can be made."""
        gap, one = _divide(index, len(x))
        other = wrap(one + gap + 1, len(x))
        return (jnp.minimum(one, other), jnp.maximum(one, other)), True

    def apply(self, x: Array, *move: Any) -> Array:
        """The point after a move."""
        raise NotImplementedError

    def ends(self, x: Array, *move: Any) -> list[tuple[Array, Array]]:
        """The first and the last place that a move changes, each with its new content."""
        i, j = move
        return [(i, get(x, j)), (j, get(x, i))]


class Flips(Neighbourhood):
    """Move (i, level) gives variable i another level.

    A bit flips, a choice takes any other option, and an integer goes up or down by 1 or by the
    cube root of its range or the square of that.
    """

    kinds = LETTERS | {"integer"}
    changes_only_ends = True

    def size(self, domain: Domain) -> int:
        return int(_slots(domain).sum())

    def move(self, x: Array, index: Array, domain: Domain) -> tuple[Move, Any]:
        if domain.kinds == {"binary"}:
            return (index, 1 - get(x, index)), True
        slots = _slots(domain)
        if np.all(slots == slots[0]):
            place, slot = _divide(index, int(slots[0]))
        else:
            place = get(jnp.asarray(np.repeat(np.arange(len(x)), slots), np.int32), index)
            slot = index - get(jnp.asarray(np.cumsum(slots) - slots, np.int32), place)
        level, levels = get(x, place), get(domain.width, place)
        if "integer" not in domain.kinds:
            return (place, wrap(level + slot + 1, levels.astype(np.int32))), True
        power = slot // 2
        stride, shorter = (
            jnp.floor(levels ** (p.astype(levels.dtype) / _STRIDES)).astype(x.dtype)
            for p in (power, power - 1)
        )
        new = level + jnp.where(slot % 2 == 0, stride, -stride)
        return (place, new), (stride > shorter) & (new >= 0) & (new < levels)

    def apply(self, x: Array, *move: Any) -> Array:
        return jnp.where(jnp.arange(len(x), dtype=np.int32) == move[0], move[1], x)

    def ends(self, x: Array, *move: Any) -> list[tuple[Array, Array]]:
        return [(move[0], move[1])]

    def apply_in_place(self, x: Array, *move: Any) -> Array:
        return put(x, *move)


class Swaps(Neighbourhood):
    """Move (i, j) exchanges the items at places i < j of a permutation."""

    changes_only_ends = True

    def apply(self, x: Array, *move: Any) -> Array:
        return permutations.swap(x, *move)


class TwoOpt(Neighbourhood):
    """Move (i, j) reverses the items from place i to j. In a `TSP`, it joins near cities."""

    def apply(self, x: Array, *move: Any) -> Array:
        return permutations.reverse(x, *move)


class OrOpt(Neighbourhood):
    """Move (i, j, length) takes out the stretch that starts at i, and puts it back to start at j.

    In a `TSP` it goes next to a near city, either way round if distances are symmetric.

    Args:
        longest: The most items in a stretch. None allows any number in a first-improvement
            descent on a `TSP`, which makes this 3-opt, and elsewhere means 3.
    """

    longest: int | None = 3

    def check(self) -> None:
        if self.longest is not None:
            self.check_count("longest")

    def lengths(self, items: int) -> int:
        return min(self.longest or 3, items - 1)

    def size(self, domain: Domain) -> int:
        return domain.dim * (domain.dim - 1) * self.lengths(domain.dim)

    def move(self, x: Array, index: Array, domain: Domain) -> tuple[Move, Any]:
        rest, i = _divide(index, len(x))
        extra, gap = _divide(rest, len(x) - 1)
        j = wrap(i + gap + 1, len(x))
        return (i, j, extra + 1), jnp.maximum(i, j) + extra < len(x)

    def apply(self, x: Array, *move: Any) -> Array:
        i, j, length = move
        at = jnp.arange(len(x), dtype=np.int32)
        rest = jnp.where(at < j, at, at - length)
        rest = jnp.where(rest < i, rest, rest + length)
        source = jnp.where((j <= at) & (at < j + length), at - j + i, rest)
        return get(x, jnp.clip(source, 0, len(x) - 1))

    def ends(self, x: Array, *move: Any) -> list[tuple[Array, Array]]:
        i, j, length = move
        return [(j, get(x, i)), (i, get(x, jnp.where(i < j, i + length, i - length).clip(0)))]


class Dynasearch(Neighbourhood):
    """The best set of 2-opt moves that do not overlap, found by dynamic programming.

    It searches exponentially many neighbours for the price of all single 2-opt moves, and needs a
    symmetric `TSP`. After Congram, Potts and van de Velde (2002), as recalled.
    """


class MoveCosts(Settings):
    """What a move changes in a problem's value. Give one to a `Problem` as its `structure`.

    Subclass it, with the problem's arrays as fields, and set `neighbourhood`. Only `change` is
    required. All functions are traced by JAX. Costs only steer the search: every value that is
    reported comes from the problem's own function.
    """

    neighbourhood: ClassVar[Neighbourhood]
    """The moves that `change` can price, such as `Flips()` or `Swaps()`."""

    def remember(self, x: Array) -> Any:
        """Any arrays that make the costs at `x` cheap."""
        return None

    def change(self, x: Array, memory: Any, *move: Any) -> Array:
        """The value after `move` less the value at `x`."""
        raise NotImplementedError

    def update(self, x: Array, memory: Any, *move: Any) -> Any:
        """The memory after `move` is made from `x`."""
        return self.remember(self.neighbourhood.apply(x, *move))

    def guess(self) -> Any:
        """A good point that is cheap to construct, if there is one. `Auto` starts from it."""
        return None


def wrap(index: Any, size: Any) -> Array:
    """`index % size`, for an index that is less than `size` out of range."""
    return jnp.where(index >= size, index - size, jnp.where(index < 0, index + size, index))


def _divide(index: Array, size: int) -> tuple[Array, Array]:
    quotient = (index.astype(np.uint32) // np.uint32(max(size, 1))).astype(np.int32)
    return quotient, index - quotient * size


def _slots(domain: Domain) -> np.ndarray:
    """The moves of each variable."""
    blocks: Any = domain.blocks
    counts = [2 * _STRIDES if block.kind == "integer" else block.top for block in blocks]
    return np.repeat(counts, [block.size for block in blocks])
