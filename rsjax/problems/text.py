"""Reading instance files, with errors that name the file, the line and the cause."""

import codecs
import gzip
import itertools
import math
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

import numpy as np

PathLike = str | os.PathLike[str]
_MOST_BYTES = 2**30


class Text:
    """A file's lines that are not blank, read in order."""

    def __init__(self, path: PathLike) -> None:
        self.path, self.number = Path(path), 1
        content = _content(self.path)
        wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell saves
        # Only comments hold anything but ASCII, and theirs is often not UTF-8.
        text = content.decode("utf-16" if wide else "utf-8-sig", "replace")
        lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        self._lines = ((at, line.strip()) for at, line in enumerate(lines, 1) if line.strip())

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        self.number, line = next(self._lines)
        return line

    def fail(self, cause: str) -> NoReturn:
        raise ValueError(f"{self.path}, line {self.number}: {cause}") from None

    def whole(self, word: str, what: str, least: int, most: int) -> int:
        """`word` as an integer within limits."""
        try:
            value = int(word)
        except ValueError:
            self.fail(f"{what} must be a whole number; got {word!r:.40}.")
        if not least <= value <= most:
            self.fail(f"{what} must be from {least:,} to {most:,}; got {value:,}.")
        return value

    def real(self, word: str, what: str) -> int | float:
        """`word` as a finite number. An integer keeps all its digits."""
        try:
            value = int(word) if word.lstrip("+-").isdigit() else float(word)
        except ValueError:
            value = math.nan
        if not abs(value) < 2**62:
            self.fail(f"expected a number in {what}; got {word!r:.40}.")
        return value

    def numbers(self, count: int, what: str, first: str = "", commas: bool = False) -> np.ndarray:
        """The next `count` numbers, wrapped at any width. They must end where a line does."""
        rows, found = [], 0
        lines = itertools.chain([first], self)
        while found < count:
            line = next(lines, "EOF")
            if line[:1].isalpha() and line[:3].lower() not in ("nan", "inf"):
                self.fail(f"{what} ends after {found:,} of its {count:,} numbers.")
            if words := (line.replace(",", " ") if commas else line).split():
                rows.append(np.array([self.real(word, what) for word in words]))
                found += len(rows[-1])
        if found > count:
            self.fail(f"{what} has more than the {count:,} numbers that its size calls for.")
        return np.concatenate(rows) if rows else np.zeros(0, np.int64)


def _content(path: Path) -> bytes:
    """A file's bytes, unpacked if its name ends in .gz."""
    if path.stat().st_size <= _MOST_BYTES:
        if path.suffix.lower() != ".gz":
            return path.read_bytes()
        try:
            with gzip.open(path) as file:
                content = file.read(_MOST_BYTES + 1)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"{path} cannot be unpacked: {error}.") from None
        if len(content) <= _MOST_BYTES:
            return content
    raise ValueError(f"{path}: an instance file can be at most 1 GiB.")
