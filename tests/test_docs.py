"""The examples of the manual work as printed.

Each page's `sh` and `python` blocks run in order in one empty folder. A block with `title="name"` is a file to write.
"""

import doctest
import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from mcweather.simulation.network import simulate

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
INSTALLING = re.compile(r"\s*(\S*pip |python3? -m (venv|pip) |git clone |cd mcweather\b|make\b|source |\. )")
# What each page promises to leave behind.
PAGES = {
    "README.md": ["filled.nc", "filled.html"],
    "docs/api.md": [],
    "docs/quickstart.md": ["filled.csv", "report.html", "export.nc", "export.html", "weather/archive/**/*.nc"],
    "docs/statistics.md": ["members.nc", "monthly.csv"],
    "docs/inputs.md": ["mcweather.db", "archive/**/*.nc"],
}


def run_shell(script):
    commands = "\n".join(line for line in script.splitlines() if not INSTALLING.match(line))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MCWEATHER_")}
    done = subprocess.run(["bash", "-ec", commands], env=environment | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, f"{commands}\n{done.stdout}\n{done.stderr}"


def write_own_files():
    """What the README's reader brings along."""
    network = simulate(stations=5, days=2, variables=["air_temperature"])
    network.observed.reset_coords(drop=True).to_dataframe().to_csv("observations.csv")
    network.stations.to_csv("stations.csv", index=False)
    network.observed.to_netcdf("network.nc")


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    if page in ("README.md", "docs/statistics.md"):
        write_own_files()
    blocks, namespace = BLOCK.findall((ROOT / page).read_text("utf-8")), {}
    assert any(language in ("sh", "python") for language, _, _ in blocks)
    for language, title, text in blocks:
        assert language not in ("bash", "shell", "console", "py"), "mark it sh or python, so that it is run"
        if title:
            Path(title).write_text(text, "utf-8")
        elif language == "sh":
            run_shell(text)
        elif language == "python":
            exec(compile(text, page, "exec"), namespace)
    assert [pattern for pattern in PAGES[page] if not any(tmp_path.glob(pattern))] == []


@pytest.mark.parametrize(
    "path",
    [path for path in sorted((ROOT / "mcweather").rglob("*.py")) if ">>> " in path.read_text("utf-8")],
    ids=lambda path: path.stem,
)
def test_the_docstrings_examples_run(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    failed, tried = doctest.testmod(import_module(".".join(path.relative_to(ROOT).with_suffix("").parts)))
    assert (failed, tried > 0) == (0, True)
