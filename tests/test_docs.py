"""The manual's code, and the quick examples, run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
BLOCKS = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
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
