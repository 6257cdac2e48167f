"""Export in the format of IOHprofiler's logger."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from rsjax.storage import FilePath
from rsjax.study.records import Records
from rsjax.study.runs import Runs

_GENERATED_NAME = re.compile(r"(?:f(\d\d?) )?(.+?)(?: i(\d+))? d\d+")
_FIRST_OWN_ID = 1001


def write_iohprofiler(study: Records, folder: FilePath) -> None:
    """A folder for each method and setting, with a JSON file for each function."""
    root = Path(folder)
    if root.exists() and any(root.iterdir()):
        raise FileExistsError(f"{root} is not empty, and readers would mix old runs with new.")
    functions = _functions(study)
    for column, entry in enumerate(study.methods):
        home = root / f"{column + 1}_{_file_name(entry.label)}"
        for (number, title), dimensions in functions.items():
            stem, scenarios = f"f{number}_{_file_name(title)}", []
            for dim, members in dimensions.items():
                path = f"data_{stem}/IOHprofiler_f{number}_DIM{dim}.dat"
                cells = [(study.cells[row][column], instance) for row, instance in members]
                runs = _write_runs(home / path, cells)
                scenarios.append({"dimension": dim, "path": path, "runs": runs})
            facts = {
                "version": "0.3.18",
                "suite": "rsjax",
                "function_id": number,
                "function_name": title,
                "maximization": False,
                "algorithm": {"name": entry.label, "info": entry.method},
                "attributes": ["evaluations", "raw_y"],
                "scenarios": scenarios,
            }
            (home / f"IOHprofiler_{stem}.json").write_text(json.dumps(facts))


def _functions(study: Records) -> dict[tuple[int, str], dict[int, list[tuple[int, int]]]]:
    """For each function's number and name, and each dimension: its problems and their instances."""
    numbers: dict[str, int] = {}
    functions: dict[tuple[int, str], dict[int, list[tuple[int, int]]]] = {}
    for row, problem in enumerate(study.problems):
        parsed = _GENERATED_NAME.fullmatch(problem.name)
        number, title, instance = parsed.groups() if parsed else (None, problem.name, None)
        key = f"{number} {title}"
        if key not in numbers:
            own = _FIRST_OWN_ID + len(numbers)
            numbers[key] = own if int(number or own) in numbers.values() else int(number or own)
        members = functions.setdefault((numbers[key], title), {}).setdefault(problem.dim, [])
        members.append((row, int(instance or 1)))
    return functions


def _write_runs(path: Path, cells: list[tuple[Runs, int]]) -> list[dict[str, Any]]:
    path.parent.mkdir(parents=True, exist_ok=True)
    listed = []
    with path.open("w") as file:
        for runs, instance in cells:
            edges = np.cumsum(runs.counts)[:-1]
            parts = np.split(runs.evals, edges), np.split(runs.errors, edges)
            for spent, evals, errors in zip(runs.spent.tolist(), *parts, strict=True):
                # Readers tell runs apart by their first evaluation, so it is always there.
                lines = {1: np.inf} | dict(zip(evals.tolist(), errors.tolist(), strict=True))
                at = max(lines)
                lines[max(spent, at)] = lines[at]
                file.write("evaluations raw_y\n")
                file.writelines(f"{count} {error!r}\n" for count, error in lines.items())
                best: Any = {"evals": at, "y": lines[at], "x": []}
                listed.append({"instance": instance, "evals": spent, "best": best})
    return listed


def _file_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", text)[:60]
