"""TSPLIB's files (Reinelt 1991): instances in, and tours in and out."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from rsjax.operators.distances import METRICS
from rsjax.problems.exact import MOST_IN_MATRIX
from rsjax.problems.text import PathLike, Text

MOST_CITIES = 200_000
_WEIGHT_TYPES = (*METRICS[1:], "EXPLICIT")
# A triangle by columns lists the same numbers as the other triangle by rows.
_TRIANGLES = {
    "UPPER_ROW": (True, 1), "LOWER_COL": (True, 1), "UPPER_DIAG_ROW": (True, 0),
    "LOWER_DIAG_COL": (True, 0), "LOWER_ROW": (False, 1), "UPPER_COL": (False, 1),
    "LOWER_DIAG_ROW": (False, 0), "UPPER_DIAG_COL": (False, 0),
}  # fmt: skip
_CHOICES = {
    "TYPE": ("TSP", "ATSP"),
    "EDGE_WEIGHT_TYPE": _WEIGHT_TYPES,
    "EDGE_WEIGHT_FORMAT": ("FUNCTION", "FULL_MATRIX", *_TRIANGLES),
    "NODE_COORD_TYPE": ("TWOD_COORDS", "NO_COORDS"),
}
_FREE_TEXT = ("NAME", "COMMENT", "DISPLAY_DATA_TYPE")


def read_instance(path: PathLike) -> dict[str, Any]:
    """The arguments of `TSP` that a file describes."""
    text = Text(path)
    found: dict[str, Any] = {}

    def needed(key: str) -> Any:
        return found[key] if key in found else text.fail(f"{key} is missing up to here.")

    for line in text:
        key, rest = _entry(line)
        if key == "EOF":
            break
        if key in found and key not in _FREE_TEXT:
            text.fail(f"{key} is given twice.")
        if key in _FREE_TEXT:
            found[key] = rest
        elif key in _CHOICES:
            found[key] = _entry(rest)[0]
            if found[key] not in _CHOICES[key]:
                text.fail(f"{key} {rest:.40} is not supported; only {', '.join(_CHOICES[key])}.")
        elif key == "DIMENSION":
            found[key] = text.whole(rest, key, 1, MOST_CITIES)
        elif key in ("NODE_COORD_SECTION", "DISPLAY_DATA_SECTION"):
            found[key] = _coordinates(text, needed("DIMENSION"), key)
        elif key == "EDGE_WEIGHT_SECTION":
            found[key] = _matrix(text, needed("DIMENSION"), needed("EDGE_WEIGHT_FORMAT"), rest)
            if found.get("TYPE") == "TSP" and not np.array_equal(found[key], found[key].T):
                text.fail("TYPE is TSP, but the matrix that ends here is not symmetric.")
        elif key[:1].isalpha():
            text.fail(f"{key:.40} is not supported.")
        else:
            text.fail(f"expected a keyword; got {line!r:.40}. Is DIMENSION too small?")
    name, metric = found.get("NAME") or text.path.stem, needed("EDGE_WEIGHT_TYPE")
    if metric != "EXPLICIT":
        if "EDGE_WEIGHT_SECTION" in found:
            text.fail(f"there is an EDGE_WEIGHT_SECTION, but EDGE_WEIGHT_TYPE is {metric}.")
        return {"name": name, "coordinates": needed("NODE_COORD_SECTION"), "metric": metric}
    shown = found.get("DISPLAY_DATA_SECTION", found.get("NODE_COORD_SECTION"))
    return {"name": name, "distances": needed("EDGE_WEIGHT_SECTION"), "coordinates": shown}


def read_tour(path: PathLike, cities: int) -> np.ndarray:
    """The first tour in a file, with cities numbered from 0."""
    text, words = Text(path), None
    for line in text:
        key, rest = _entry(line)
        if key == "DIMENSION" and text.whole(rest, key, 1, MOST_CITIES) != cities:
            text.fail(f"DIMENSION is {rest}, but the problem has {cities:,} cities.")
        if key == "TOUR_SECTION":
            words = (word for lines in ([rest], text) for each in lines for word in each.split())
            break
    if words is None:
        text.fail("TOUR_SECTION is missing.")
    tour: dict[int, None] = {}
    for word in words:
        if word.upper() in ("-1", "EOF"):
            break
        city = text.whole(word, "a city", 1, cities)
        if city in tour:
            text.fail(f"city {city} is visited twice.")
        tour[city] = None
    if len(tour) < cities:
        text.fail(f"the tour ends after {len(tour):,} of {cities:,} cities.")
    return np.array(list(tour)) - 1


def write_tour(path: PathLike, tour: np.ndarray, name: str) -> None:
    header = [f"NAME : {' '.join(name.split())}", "TYPE : TOUR", f"DIMENSION : {len(tour)}"]
    lines = [*header, "TOUR_SECTION", *map(str, tour + 1), "-1", "EOF", ""]
    Path(path).write_text("\n".join(lines), "utf-8")


def _entry(line: str) -> tuple[str, str]:
    key, *rest = re.split(r"\s*:\s*|\s+", line, maxsplit=1)
    return key.upper(), "".join(rest)


def _coordinates(text: Text, cities: int, section: str) -> np.ndarray:
    points = np.full((cities, 2), np.nan)
    for count in range(cities):
        words = next(text, "EOF").split()
        if words[0][0].isalpha():
            text.fail(f"{section} ends after {count:,} of {cities:,} cities.")
        if len(words) != 3:
            text.fail(f"expected a city's number and two coordinates; got {len(words)} values.")
        city = text.whole(words[0], "a city's number", 1, cities)
        if not np.isnan(points[city - 1, 0]):
            text.fail(f"city {city} is given twice.")
        points[city - 1] = [text.real(word, section) for word in words[1:]]
    return points


def _matrix(text: Text, cities: int, layout: str, first: str) -> np.ndarray:
    if cities > MOST_IN_MATRIX:
        text.fail(f"a matrix can have at most {MOST_IN_MATRIX:,} cities; DIMENSION is {cities:,}.")
    if layout == "FUNCTION":
        text.fail("EDGE_WEIGHT_FORMAT is FUNCTION, which has no EDGE_WEIGHT_SECTION.")
    if layout == "FULL_MATRIX":
        return text.numbers(cities**2, "EDGE_WEIGHT_SECTION", first).reshape(cities, cities)
    upper, skip = _TRIANGLES[layout]
    count = (cities - skip) * (cities - skip + 1) // 2
    weights = text.numbers(count, "EDGE_WEIGHT_SECTION", first)
    listed = np.tri(cities, k=-skip, dtype=bool)
    matrix = np.zeros((cities, cities), weights.dtype)
    matrix[listed.T if upper else listed] = weights
    return matrix + matrix.T  # The diagonal is never used.
