"""The values that a host objective has returned since the last saved state.

A resumed run asks for the same points again, and gets their values from here without a call.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

_COLUMNS = ("marks", "values", "known")


class Page:
    """One step. Arrays have the axes (lanes, points)."""

    def __init__(self, points: Any, values: np.ndarray, known: np.ndarray) -> None:
        """`points` are the decoded variables, or else their `marks`."""
        self._points, self.values, self.known = points, values, known
        self._calls: tuple[Any, ...] | None = None

    @property
    def marks(self) -> np.ndarray:
        """A checksum of each point, so that no value is ever taken for another point's."""
        if not isinstance(self._points, list):
            return self._points
        flat = [np.reshape(x, (*self.known.shape, -1)) for x in self._points]
        words = np.concatenate(flat, axis=-1, dtype=np.float64).view(np.uint64)
        odd = np.full(words.shape[-1], 0x9E3779B97F4A7C15, np.uint64).cumprod()
        return ((words ^ (words >> 29)) * odd).sum(axis=-1)

    def follow(self, places: Any, found: np.ndarray, answered: np.ndarray, words: Any) -> None:
        """Watch the arrays that the driver fills, which is cheaper than an entry for each call."""
        self._calls = places, found, answered, words

    def settled(self) -> Page:
        if self._calls is not None:
            places, found, answered, _ = self._calls
            self.known[places] = answered
            self.values[places] = found
        return self

    def sample(self) -> tuple[int, list[Any], Any, float] | None:
        """One finite evaluation: its lane, its point, its random words and its value."""
        if self._calls is None:
            return None
        words = self._calls[3]
        for at in map(tuple, np.argwhere(self.settled().known & np.isfinite(self.values))[:1]):
            point = [x[at] for x in self._points]
            return int(at[0]), point, None if words is None else words[at], self.values[at]
        return None


class Journal:
    def __init__(self, pulse: Callable[[], None], saved: Mapping[str, Any]) -> None:
        """`pulse` is called after each evaluation, since a single step can take hours."""
        self.pulse = pulse
        columns = (np.array(saved.get(name, ())) for name in ("steps", *_COLUMNS))
        self._pages = {int(step): Page(*page) for step, *page in zip(*columns, strict=True)}

    def page(self, step: int, raw: list[Any], active: np.ndarray) -> Page:
        """A step's page, with what is already known of its active points."""
        new = Page(raw, np.zeros(active.shape), np.zeros(active.shape, bool))
        if (old := self._pages.get(step)) is not None:
            new.values, new.known = old.values, old.known & active & (old.marks == new.marks)
        self._pages[step] = new
        return new

    def forget_before(self, step: int) -> None:
        self._pages = {at: page for at, page in self._pages.items() if at >= step}

    def sample(self) -> tuple[int, list[Any], Any, float] | None:
        return next(filter(None, (page.sample() for page in self._pages.values())), None)

    def arrays(self) -> dict[str, np.ndarray]:
        pages = [page.settled() for page in self._pages.values()]
        columns = {name: np.array([getattr(page, name) for page in pages]) for name in _COLUMNS}
        return columns | {"steps": np.array(list(self._pages), np.int64)}
