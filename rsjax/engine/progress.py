"""The progress bar."""

from __future__ import annotations

import math
import sys
import time
import warnings
from typing import Any

MOMENT = 1.0  # seconds before a bar that nobody asked for appears
_REFRESH = 0.2
_FORMAT = "{desc}{percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"


class Bar:
    """One bar for a run, or for the `parts` runs of a study. Nothing is drawn until it is due."""

    def __init__(self, progress: bool | None, parts: int = 1) -> None:
        if progress not in (None, True, False):
            raise TypeError(f"progress must be True, False or None; got {progress!r}.")
        self.enabled = _is_interactive() if progress is None else bool(progress)
        self._asked, self._parts = bool(progress), parts
        self._part, self._title = 0, ""
        self._next: float | None = None
        self._first: tuple[float, float] | None = None  # a time, and the evaluations made by then
        self._tqdm: Any = None

    def begin_part(self, index: int, title: str) -> None:
        self._part, self._title, self._first = index, f"{title}: ", None

    def due(self, ending: bool = False) -> bool:
        """Whether to draw now. The clock starts at the first slice's end, after compilation."""
        if not self.enabled:
            return False
        if self._next is None:
            self._next = time.monotonic() + (0 if self._asked else MOMENT)
        last = ending and self._asked and self._part + 1 == self._parts
        return last or time.monotonic() >= self._next

    def draw(self, done: float, best: Any, nfev: float) -> None:
        """`done` is the share of the current run that is over."""
        now, share = time.monotonic(), (self._part + min(done, 1)) / self._parts
        self._next = now + _REFRESH
        if self._tqdm is None:
            self._tqdm = _open(initial=share, leave=self._asked)
        self._first = self._first or (now, nfev)
        notes = [f"best {best:.6g}" if math.isfinite(best) else "nothing feasible yet"]
        if now > self._first[0]:
            rate = (nfev - self._first[1]) / (now - self._first[0])
            notes.append(f"{self._tqdm.format_sizeof(rate)} evals/s")
        self._tqdm.n = share
        self._tqdm.set_description_str(self._title, refresh=False)
        self._tqdm.set_postfix_str(", ".join(notes))

    def close(self) -> None:
        if self._tqdm is not None:
            self._tqdm.close()


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _open(**options: Any) -> Any:
    with warnings.catch_warnings():  # A notebook without widgets gets a bar of text.
        warnings.filterwarnings("ignore", "IProgress not found")
        from tqdm.auto import tqdm

    return tqdm(total=1, bar_format=_FORMAT, dynamic_ncols=True, **options)
