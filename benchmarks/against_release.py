"""Time this tree beside the first release, one straight after the other.

    python benchmarks/against_release.py [night-50] [night-1000] [ingest] [startup]

The release is unpacked from git into build/, and runs on the same libraries. Each tree runs its own `night.py` and
`ingest.py`. The release knows no background, so its night goes without one.
"""

import argparse
import os
import re
import subprocess
import sys
import tarfile
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

RELEASE = "7e18381"
ROOT = Path(__file__).resolve().parents[1]
RELEASED = ROOT / "build" / "release"
COMPILE = (
    "import mcweather; from mcweather.simulation.network import simulate; mcweather.fill(simulate(8, 25).observed)"
)


class Task(NamedTuple):
    command: str
    # Finds the seconds in what the command prints.
    seconds: str
    # Further arguments, for each of this tree's runs.
    variants: tuple[str, ...] = ("",)


NIGHT = r"total +([\d.]+)"
TASKS = {
    "night-50": Task("night.py --stations 50", NIGHT, ("", "--background")),
    "night-1000": Task("night.py --stations 1000 --database postgresql", NIGHT, ("--background",)),
    "ingest": Task("ingest.py --rows 10000000", r"read and store \| ([\d.]+)"),
    "startup": Task("startup.py", r"filled.nc` \| [\d.]+ \| ([\d.]+)"),
}


def python(tree: Path, *arguments: str | Path) -> str:
    environment = os.environ | {"PYTHONPATH": str(tree)}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=tree, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


def seconds(tree: Path, task: Task, more: str = "") -> float:
    name, *arguments = f"{task.command} {more}".split()
    script = tree / "benchmarks" / name
    printed = python(tree, script if script.exists() else ROOT / "benchmarks" / name, *arguments)
    print(f"\n{'This tree' if tree == ROOT else 'The release'}: {task.command} {more}\n{printed}", end="", flush=True)
    return float(re.findall(task.seconds, printed)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"default: {' '.join(TASKS)}")
    names = parser.parse_args().tasks or list(TASKS)
    if unknown := set(names) - set(TASKS):
        parser.error(f"there is no task {', '.join(unknown)}")
    if not RELEASED.exists():
        packed = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
        with tarfile.open(fileobj=BytesIO(packed)) as archive:
            archive.extractall(RELEASED, filter="data")
    for tree in (RELEASED, ROOT):
        python(tree, "-c", COMPILE)
    rows = []
    for name in names:
        theirs = seconds(RELEASED, task := TASKS[name])
        rows += [(f"{name} {more}".strip(), theirs, seconds(ROOT, task, more)) for more in task.variants]
    print("\n| Task | The release, s | This tree, s | Ratio |\n|---|--:|--:|--:|")
    for label, theirs, ours in rows:
        print(f"| {label} | {theirs:g} | {ours:g} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main()
