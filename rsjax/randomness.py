"""Counter-based random draws: each is a pure function of the seed and of where it is used."""

import math
import numbers
import secrets
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

Shape = int | tuple[int, ...]

_COLUMNS, _LEAST_FOR_TABLE = 16, 128

# Polynomials for the inverse error function in single precision (Giles 2010), highest power first.
_CENTRAL = (2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087,
            -0.00125372503, -0.00417768164, 0.246640727, 1.50140941)  # fmt: skip
_TAIL = (-0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773,
         -0.0076224613, 0.00943887047, 1.00167406, 2.83297682)  # fmt: skip


def high_word(a: Any, b: Any) -> Array:
    """The upper 32 bits of the product of two words."""
    if jax.__version_info__ >= (0, 12) or jax.device_count() == 1:
        return lax.mulhi(a, b)
    # JAX 0.10 cannot compile `mulhi` in a program that spans devices.
    a0, a1, b0, b1 = (half for x in map(jnp.asarray, (a, b)) for half in (x & 0xFFFF, x >> 16))
    middle = a1 * b0 + (a0 * b0 >> 16)
    return a1 * b1 + (middle >> 16) + (a0 * b1 + (middle & 0xFFFF) >> 16)


def philox(key: Any, counter: Any, rounds: int = 7) -> tuple[Array, Array, Array, Array]:
    """Philox-4x32 (Salmon, Moraes, Dror and Shaw 2011) on two key words and four counter words.

    Seven rounds is the published variant that passes BigCrush. It costs a third of JAX's own
    ten-round form on a CPU, where random bits are the largest part of most steps.
    """
    k0, k1 = map(jnp.asarray, key)
    a, b, c, d = counter
    m0, m1 = np.uint32(0xD2511F53), np.uint32(0xCD9E8D57)
    for _ in range(rounds):
        a, b, c, d = high_word(m1, c) ^ b ^ k0, m1 * c, high_word(m0, a) ^ d ^ k1, m0 * a
        k0, k1 = k0 + np.uint32(0x9E3779B9), k1 + np.uint32(0xBB67AE85)
    return a, b, c, d


def words_to_tabulate(count: int) -> int:
    """How many words `tabulate` needs to make `count`."""
    return count if count < _LEAST_FOR_TABLE else _COLUMNS + -(-count // _COLUMNS)


def tabulate(words: Array, count: int) -> Array:
    """At least `count` random words from fewer, at a fifth of the cost of Philox.

    Each is the sum of its row's word and its column's, so any three are exactly independent
    (simple tabulation). MurmurHash3's finalizer then hides what ties a rectangle's four corners.
    """
    if len(words) == count:
        return words
    table = words[_COLUMNS:, None] + words[:_COLUMNS]
    table = (table ^ table >> 16) * np.uint32(0x85EBCA6B)
    table = (table ^ table >> 13) * np.uint32(0xC2B2AE35)
    return table ^ table >> 16


class Stream:
    """The random numbers of one chain in one step. Every call gives fresh, independent draws.

    The position advances while tracing, so inside a `lax` loop use `spawn` and `at`.
    """

    def __init__(self, key: Any, step: Any, place: Any, dtype: Any) -> None:
        self._key, self._place, self.dtype = key, place, np.dtype(dtype)
        self._step = jnp.asarray(step).astype(np.uint32)
        self._used = [0, 0]

    @property
    def position(self) -> tuple[Any, Array, Any]:
        """The key, the step and the place: arrays from which the stream can be made again."""
        return self._key, self._step, self._place

    def bits(self, shape: Shape = ()) -> Array:
        """Uniform 32-bit words."""
        return self._words(count_of(shape)).reshape(shape)

    def mapped(self, transform: Callable[[Array], Array], shape: Shape = ()) -> Array:
        """`transform` of an array of words, element by element.

        Put logarithms and powers here: the engine then computes them in a kernel of their own,
        where they vectorise.
        """
        return transform(self._words(count_of(shape), lane=1)).reshape(shape)

    def uniform(self, shape: Shape = ()) -> Array:
        """Uniform on the open interval (0, 1), at the resolution of the run's float type."""
        if self.dtype == np.float32:
            return _unit(self.bits(shape) >> 9, 23, self.dtype)
        high = (self.bits(shape) >> 6).astype(self.dtype) * 2.0**-26
        return high + _unit(self.bits(shape) >> 6, 26, self.dtype) * 2.0**-26

    def bernoulli(self, chance: Any, shape: Shape = ()) -> Array:
        """True with the given chance, which is resolved to 2**-30."""
        return (self.bits(shape) >> 2).astype(np.int32) < jnp.asarray(chance * 2**30).astype(
            np.int32
        )

    def normal(self, shape: Shape = ()) -> Array:
        """Standard normal, by inversion in single precision: the tails end at 5.4."""
        return self.mapped(_normal, shape).astype(self.dtype)

    def integers(self, count: Any, shape: Shape = ()) -> Array:
        """Uniform on 0 .. count - 1. `count` may be an array that broadcasts to `shape`."""
        words = self.bits(shape)
        count = jnp.broadcast_to(jnp.asarray(count).astype(np.uint32), words.shape)
        return high_word(words, count).astype(np.int32)

    def key(self, shape: tuple[int, ...] = ()) -> Array:
        """JAX keys, for samplers that this class lacks."""
        return jax.random.wrap_key_data(self.bits((*shape, 2)), impl="philox4x32")

    def spawn(self) -> "Stream":
        """An independent stream, whose steps `at` selects."""
        return Stream(self.bits(2), 0, self._place, self.dtype)

    def at(self, step: Any) -> "Stream":
        """The start of this stream at another step, such as a loop's index."""
        return Stream(self._key, step, self._place, self.dtype)

    def _words(self, size: int, lane: int = 0) -> Array:
        """Plain and mapped draws each have half of the counter's range."""
        index = lax.iota(np.uint32, size) + np.uint32(self._used[lane] + lane * 2**31)
        self._used[lane] += size
        key = self._key[0], self._key[1]
        return philox(key, (index, self._step, self._place[0], self._place[1]))[0]


def halves(words: Array, dtype: Any) -> tuple[Array, Array]:
    """Split words into two uniforms on (0, 1) of 16 bits each."""
    return _unit(words >> 16, 16, dtype), _unit(words & 0xFFFF, 16, dtype)


def fresh_seed() -> int:
    """A seed from the operating system, which leaves every global generator untouched."""
    return secrets.randbits(31)


def seed_words(seed: Any) -> Any:
    """The two key words for an integer or a JAX key of any kind."""
    if isinstance(seed, numbers.Integral) and not isinstance(seed, bool):
        if not 0 <= int(seed) < 2**64:
            raise ValueError(f"seed must lie in [0, 2**64); got {seed}.")
        return np.array(divmod(int(seed), 2**32), np.uint32)
    if isinstance(seed, jax.Array | np.ndarray):
        is_key = jnp.issubdtype(seed.dtype, jax.dtypes.prng_key)
        if (is_key and seed.ndim == 0) or (seed.dtype == np.uint32 and seed.shape == (2,)):
            return jax.random.bits(seed, (2,), np.uint32)
        if seed.ndim == 0 and jnp.issubdtype(seed.dtype, np.integer):
            high = seed >> 32 if seed.dtype.itemsize == 8 else jnp.zeros_like(seed)
            return jnp.stack([high, seed]).astype(np.uint32)
    raise TypeError(f"seed must be one integer or one JAX key; got {seed!r}.")


def count_of(shape: Shape) -> int:
    return shape if isinstance(shape, int) else math.prod(shape)


def _normal(words: Array) -> Array:
    tail = _unit(words >> 9, 23, np.float32)
    w = -jnp.log(tail * (2 - tail))
    ratio = jnp.where(w < 5, _horner(_CENTRAL, w - 2.5), _horner(_TAIL, jnp.sqrt(w) - 3))
    size = ratio * (1 - tail) * math.sqrt(2)
    return jnp.where(words & 1 == 1, size, -size)


def _unit(integers: Array, bits: int, dtype: Any) -> Array:
    # Signed conversion is one vector instruction; unsigned is not.
    return (integers.astype(np.int32).astype(dtype) + 0.5) * 2.0**-bits


def _horner(coefficients: tuple[float, ...], x: Array) -> Array:
    total = jnp.full_like(x, coefficients[0])
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total
