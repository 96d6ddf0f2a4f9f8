"""The examples of the manual work as printed, and its links lead somewhere.

Each page's `sh` and `python` blocks run in order in one empty folder. A block with `title="name"` is a file to write,
and an `output` block quotes lines of what the block before it printed.
"""

import doctest
import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import mcweather
from mcweather.simulation.network import simulate

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
INSTALLING = re.compile(r"\s*(\S*pip |python[\d.]* -m (venv|pip) |git clone |cd mcweather\b|make\b|source |\. )")
# What each page promises to leave behind.
PAGES = {
    "README.md": ["filled.nc", "filled.html"],
    "docs/api.md": [],
    "docs/feeds.md": ["mcweather.db", "archive/**/*.nc"],
    "docs/statistics.md": [],
}
MANUAL = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_shell(script):
    commands = "\n".join(line for line in script.splitlines() if not INSTALLING.match(line))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MCWEATHER_")}
    done = subprocess.run(["bash", "-ec", commands], env=environment | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, f"{commands}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def write_own_files():
    """What the README's reader brings along."""
    network = simulate(stations=5, days=2, variables=["air_temperature"])
    network.observed.reset_coords(drop=True).to_dataframe().to_csv("observations.csv")
    network.stations.to_csv("stations.csv", index=False)
    network.observed.to_netcdf("network.nc")


def without_figures(text):
    """The last digits of an estimate may differ between machines."""
    return " ".join(re.sub(r"-?\d+(\.\d+)?", "0", text).split())


def run_page(page, capsys):
    """Returns the names that its Python defined."""
    blocks, namespace, printed = BLOCK.findall((ROOT / page).read_text("utf-8")), {}, ""
    assert any(language in ("sh", "python") for language, _, _ in blocks)
    for language, title, text in blocks:
        assert language not in ("bash", "shell", "console", "py"), "mark it sh or python, so that it is run"
        if title:
            Path(title).write_text(text, "utf-8")
        elif language == "sh":
            printed = run_shell(text)
        elif language == "python":
            exec(compile(text, page, "exec"), namespace)
            printed = capsys.readouterr().out
        elif language == "output":
            assert [line for line in text.splitlines() if without_figures(line) not in without_figures(printed)] == []
    return namespace


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")


@pytest.mark.parametrize("page", PAGES)
@pytest.mark.slow
def test_the_examples_run(page, tmp_path, capsys):
    if page == "README.md":
        write_own_files()
    run_page(page, capsys)
    assert [pattern for pattern in PAGES[page] if not any(tmp_path.glob(pattern))] == []


@pytest.mark.slow
def test_the_story_ends_with_a_table_that_the_broken_sensor_did_not_spoil(capsys):
    story = run_page("docs/quickstart.md", capsys)
    assert Path("filled.html").exists()
    assert Path("archive/main/2025/main_2025-04_v1.nc").exists()
    (fault,) = mcweather.sensor_faults(story["result"]).itertuples()
    assert (fault.station, fault.start.day, fault.size) == ("S003", 21, pytest.approx(3, abs=0.3))
    truth = story["network"].truth.sel(station="S003", time=slice("2025-04-01 01:00", "2025-05-01 00:00"))
    table = story["april"].value
    assert table["mean"] == pytest.approx(float(truth.air_temperature.mean()), abs=0.25)
    assert table["total"] == pytest.approx(float(truth.precipitation_amount.sum()), abs=0.25)


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
    if page.name != "CHANGELOG.md":
        paths = re.findall(r"`(?:python )?((?:mcweather|benchmarks|tests)/[\w/.]+)", prose(page))
        assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_readme_and_the_source_name_the_pages_that_exist():
    def named(paths):
        return {page for path in paths for page in re.findall(r"docs/(\w+\.md)", path.read_text("utf-8"))}

    pages = {page.name for page in (ROOT / "docs").glob("*.md")}
    assert named([ROOT / "README.md"]) == pages
    assert named((ROOT / "mcweather").rglob("*.py")) <= pages


@pytest.mark.parametrize(
    "path",
    [path for path in sorted((ROOT / "mcweather").rglob("*.py")) if ">>> " in path.read_text("utf-8")],
    ids=lambda path: path.stem,
)
def test_the_docstrings_examples_run(path):
    failed, tried = doctest.testmod(import_module(".".join(path.relative_to(ROOT).with_suffix("").parts)))
    assert (failed, tried > 0) == (0, True)
