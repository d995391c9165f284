"""The commands and code in the README, the manual and the notebook, run as a reader would run them."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

from wr_jax import cli, main

ROOT = Path(__file__).parents[1]
PROGRAMS = {"wr-jax ": cli.main, "python -m wr_jax.main ": main.main}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def pages_with(language):
    return pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, language)], ids=lambda page: page.stem)


@pytest.fixture(autouse=True)
def _checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("configs", "experiments", "wr_jax"):
        (tmp_path / name).symlink_to(ROOT / name)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@pages_with("sh")
def test_commands(page):
    for line in "".join(blocks(page, "sh")).splitlines():
        line = re.sub(r"^pip install \S+ && ", "", line)  # the tests are running, so that has been done
        if "pytest" in line:
            assert line in (ROOT / ".ci" / "run").read_text()
            continue
        if "configs/grid.py" in line:  # ten minutes in full
            line += " --config.methods=kriging --config.placements=uniform --config.strategies=mdt"
        start = next((start for start in PROGRAMS if line.startswith(start)), None)
        if start:  # in this process, which has much of it compiled; other tests start them afresh
            assert PROGRAMS[start](shlex.split(line.removeprefix(start))) == 0, line
        else:
            subprocess.run(line, shell=True, check=True)
        assert all(Path(out).exists() for out in re.findall(r"out/[\w.]+", line))


@pages_with("python")
def test_code(page, capsys):
    exec("\n".join(blocks(page, "python")), {"__name__": "manual"})
    assert not re.search(r"\b(nan|inf)\b", capsys.readouterr().out)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        other = page.parent / target if target else page
        assert other.exists(), target
        titles = re.findall(r"^#+ (.*)", other.read_text(encoding="utf-8"), re.M) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_notebook():
    notebook = nbformat.read(ROOT / "experiments" / "wr_jax_colab.ipynb", 4)
    (parameters,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    parameters.source += '\nCHANGES = {"methods": ("kriging",), "placements": ("uniform",), "strategies": ("mdt",)}'
    nbclient.execute(notebook, timeout=300)
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("data:image/png" in data.get("text/html", "") for data in shown)
    assert any("image/png" in data for data in shown) and shown[-1]["text/plain"] == "(200, 15, 15, 2)"
