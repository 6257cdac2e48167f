"""The manual's code, and the quick examples, run."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import rsjax as rs

ROOT = Path(__file__).resolve().parents[1]
BLOCKS = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", BLOCKS)
def test_code_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(BLOCKS[page]), page, "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("name", ["mixed_design", "host_simulator"])
def test_examples_succeed(name):
    script = ROOT / "examples" / f"{name}.py"
    as_a_user = os.environ | {"XLA_FLAGS": ""}
    output = subprocess.check_output([sys.executable, script], text=True, env=as_a_user)
    assert "success: True" in output


def test_the_table_of_methods_is_true():
    columns = [{"real", "unbounded"}, {"ball", "polytope"}, {"integer"}, {"binary", "choice"},
               {"permutation"}]  # fmt: skip
    exceptions = {"unbounded": "bounded only", "choice": "`MaxSAT` only"}
    page = (ROOT / "docs" / "methods.md").read_text("utf-8")
    table = {}
    for row in re.findall(r"^\|.*✓.*", page, re.MULTILINE):
        names, *marks = row.split("|")[1:7]
        kinds = [column for column, mark in zip(columns, marks, strict=True) if "✓" in mark]
        unlisted = {kind for kind, note in exceptions.items() if note in row}
        table |= dict.fromkeys(re.findall(r"`(\w+)`", names), set().union(*kinds) - unlisted)
    assert table == {name: set(method().kinds) for name, method in rs.METHODS.items()}


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_is_stored_run_and_installs_from_a_source(path):
    cells = [cell for cell in json.loads(path.read_bytes())["cells"] if "outputs" in cell]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    assert any("image/png" in out.get("data", ()) for cell in cells for out in cell["outputs"])
    installs = [line for cell in cells for line in cell["source"] if "pip install" in line]
    assert len(installs) == 1 and "{SOURCE}" in installs[0]
