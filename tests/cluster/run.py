"""Run ingestion and a night on a real Airflow cluster, beside backfills, and compare with `mcweather run` on SQLite.

Then spread a backfill over the workers, with a night in its midst, and compare with `mcweather backfill`.

    python -m tests.cluster.run [--stations 24] [--days 9] [--variables 3] [--tile-stations 16] [--method auto]

It needs Linux, PostgreSQL 15, redis-server and iproute2. The last line printed holds the timings, as JSON.
"""

import argparse
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from datetime import datetime
from pathlib import Path

import xarray as xr

from mcweather.config import load_config
from mcweather.outputs.manifest import verify
from tests.archives import current_files
from tests.cluster.networks import assert_same_series, stored_series, without_runs, write_network
from tests.cluster.stack import WORKERS, running_stack, wait_for
from tests.postgres import find_binaries

VARIABLES = (
    "air_temperature",
    "relative_humidity",
    "precipitation_amount",
    "air_pressure",
    "wind_speed",
    "global_radiation",
)
DAGS = "/api/v2/dags"
# As many as the workers have slots. Each one's backfill lasts for as long as a file says so.
SLOW = [f"slow{number}" for number in range(4)]
SLOW_SOURCE = """
import time
from pathlib import Path

from mcweather.sources.base import Source


class Slow(Source):
    def deliveries(self, request):
        while Path(__file__).with_name("hold").exists():
            time.sleep(1)
        yield from ()
"""


def main():
    options = parse_arguments()
    if not (find_binaries() and all(map(shutil.which, ("redis-server", "unshare", "ip")))):
        sys.exit("This needs PostgreSQL, redis-server, unshare and ip.")
    isolate()
    folder = Path(tempfile.mkdtemp(prefix="mcweather-cluster-"))
    print(f"Logs are in {folder}, which is removed after a success.", flush=True)
    config = network(folder / "cluster", options, 'database_env = "MCWEATHER_DATABASE_URL"')
    add_other_networks(config)
    reference, past = network(folder / "reference", options, ""), add_past(config, folder / "past")
    with running_stack(folder, config) as stack:
        timings = run_dags(stack) | run_backfill(stack)
        config.write_text(config.read_text().partition("[networks.misspelt]")[0])
        started = time.monotonic()
        subprocess.run([sys.executable, "-m", "mcweather", "run", "--config", reference], check=True)
        timings["command_with_ingestion"] = round(time.monotonic() - started, 1)
        os.environ["MCWEATHER_DATABASE_URL"] = stack.services["worker"]["environment"]["MCWEATHER_DATABASE_URL"]
        compare(config, reference, "sim")
        subprocess.run([sys.executable, "-m", "mcweather", "backfill", "--config", past], check=True)
        compare(config, past, "past")
        assert_no_secret_in_logs(folder, stack)
    shutil.rmtree(folder)
    print(json.dumps(timings))


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in {"stations": 24, "days": 9, "variables": 3, "tile-stations": 16, "method": "auto"}.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    return parser.parse_args()


def isolate():
    """Start again with no network but loopback, since Airflow's log servers listen on every interface."""
    if "MCWEATHER_CLUSTER_ISOLATED" not in os.environ:
        unprivileged = [] if os.geteuid() == 0 else ["--user", "--map-current-user", "--keep-caps"]
        command = ["unshare", "--net", *unprivileged, sys.executable, *sys.orig_argv[1:]]
        os.execvpe("unshare", command, os.environ | {"MCWEATHER_CLUSTER_ISOLATED": "1"})
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    print("Network interfaces:", *(name for _, name in socket.if_nameindex()), flush=True)


def network(folder, options, head):
    settings = (
        f'method = "{options.method}"\nfill = {{tile_stations = {options.tile_stations}}}\n'
        'schedule = {ingest = "* * * * *", night = "off", health = "off"}'
    )
    variables = VARIABLES[: options.variables]
    return write_network(folder, settings, head=head, stations=options.stations, days=options.days, variables=variables)


def add_other_networks(config):
    config.with_name("slow.py").write_text(SLOW_SOURCE)
    config.with_name("hold").touch()
    sources = '[{kind = "python", factory = "slow.py:Slow"}, {path = "incoming"}]'
    tables = [f'[networks.{name}]\nmethod = "linear"\nsources = {sources}' for name in SLOW]
    config.write_text("\n".join([config.read_text(), *tables, "[networks.misspelt]\nsorces = []"]))


def add_past(config, folder):
    """A network of some months, in the cluster's config and in one of its own, which is returned."""
    settings = 'step_minutes = 60\nschedule = {night = "off"}'
    own = write_network(folder, settings, stations=8, days=150, step_minutes=60, variables=VARIABLES[:1])
    table = own.read_text().replace("[networks.sim]", "[networks.past]")
    for name in ("stations.csv", "incoming"):
        table = table.replace(f'"{name}"', f'"{folder / name}"')
    own.write_text(table)
    config.write_text(config.read_text().replace("[networks.misspelt]", f"{table}\n[networks.misspelt]"))
    return own


def backfill_states(stack):
    """Of the tasks that ingest."""
    dags = (f"{DAGS}/mcweather_{name}_backfill/dagRuns/~/taskInstances" for name in SLOW)
    tasks = (task for dag in dags for task in stack.call("GET", dag)["task_instances"])
    return Counter(task["state"] for task in tasks if task["task_id"] == "begin")


def run_dags(stack):
    """The scheduler starts the ingestion by its cron line. The night is started by hand, with no logical date."""
    ingest, night = f"{DAGS}/mcweather_sim_ingest", f"{DAGS}/mcweather_sim_night"
    wait_for("the DAGs", lambda: stack.call("GET", DAGS)["total_entries"] == 5 * (2 + len(SLOW)) + 1)
    backfills = [f"{DAGS}/mcweather_{name}_backfill" for name in SLOW]
    for backfill in backfills:
        trigger(stack, backfill)
    held = {"running": 2, "scheduled": len(SLOW) - 2}
    wait_for("two backfills to run, and the others to wait", lambda: backfill_states(stack) == held)
    stack.call("PATCH", ingest, {"is_paused": False})
    ingestion, _ = finished(stack, ingest)
    assert ingestion["run_type"] == "scheduled"
    stack.call("PATCH", ingest, {"is_paused": True})
    trigger(stack, night)
    run, tasks = finished(stack, night)
    assert {task["hostname"] for task in tasks} == set(WORKERS), "One worker did all the work."
    assert stack.call("GET", "/api/v2/assets/events")["total_entries"] == 1
    assert backfill_states(stack) == held
    stack.config.with_name("hold").unlink()
    for backfill in backfills:
        finished(stack, backfill)
    finished(stack, f"{DAGS}/mcweather_misspelt_health", "failed")
    logs = stack.folder.glob("worker-*/logs/dag_id=mcweather_misspelt_health/**/*.log")
    assert any("sorces is not a setting" in log.read_text() for log in logs)
    seconds = Counter()
    for task in tasks:
        seconds[task["task_id"]] += task["duration"]
    return {
        "ingestion": duration(ingestion),
        "night": duration(run),
        "tasks": {name: round(total, 1) for name, total in seconds.items()},
    }


def run_backfill(stack):
    backfill, night = f"{DAGS}/mcweather_past_backfill", f"{DAGS}/mcweather_past_night"
    trigger(stack, backfill)
    started = f"{backfill}/dagRuns/~/taskInstances?task_id=fill&state=running"
    wait_for("the first fills", lambda: stack.call("GET", started)["total_entries"], seconds=900)
    trigger(stack, night)
    (between, _), (run, tasks) = finished(stack, night), finished(stack, backfill)
    fills = [task for task in tasks if task["task_id"] == "fill"]
    assert between["end_date"] < max(task["end_date"] for task in fills), "The night waited for the backfill."
    assert {task["hostname"] for task in fills} == set(WORKERS), "One worker did all the work."
    logs = stack.folder.glob("worker-*/logs/dag_id=mcweather_past_backfill/**/*.log")
    assert any(re.search(r"about [\w ]+ left", log.read_text()) for log in logs)
    return {"backfill": duration(run), "night_in_backfill": duration(between)}


def trigger(stack, dag):
    stack.call("PATCH", dag, {"is_paused": False})
    stack.call("POST", f"{dag}/dagRuns", {"logical_date": None})


def finished(stack, dag, state="success"):
    """A DAG's first run and its tasks, once it has ended in that state."""

    def ended():
        runs = stack.call("GET", f"{dag}/dagRuns")["dag_runs"]
        return runs[0] if runs and runs[0]["end_date"] else None

    run = wait_for(dag, ended, seconds=7200)
    tasks = stack.call("GET", f"{dag}/dagRuns/{run['dag_run_id']}/taskInstances?limit=100")["task_instances"]
    for task in tasks:
        print(f"{task['task_id']} {task['rendered_map_index'] or ''}: {task['state']} on {task['hostname']}")
    assert run["state"] == state
    return run, tasks


def duration(run):
    return round((datetime.fromisoformat(run["end_date"]) - datetime.fromisoformat(run["start_date"])).total_seconds())


def compare(config, reference, name):
    assert_same_series(config, reference, name)
    archives = [load_config(path).network(name).archive for path in (config, reference)]
    assert not verify(archives[0])
    for files in zip(*map(current_files, archives), strict=True):
        xr.testing.assert_equal(*(without_runs(xr.load_dataset(path).drop_dims("run")) for path in files))
    series = stored_series(config, name)
    estimates = sum(int(series[field].isin([1, 2]).sum()) for field in series if field.endswith("_status"))
    assert estimates
    print(f"The databases and the archives hold the same values, of which {estimates:,} are estimates.")


def assert_no_secret_in_logs(folder, stack):
    settings = [item for service in stack.services.values() for item in service["environment"].items()]
    secrets = {value: name for name, value in settings if any(word in name for word in ("PASSWORD", "SECRET", "AUTH"))}
    for log in folder.rglob("*.log"):
        text = log.read_text(errors="replace")
        leaked = [name for secret, name in secrets.items() if secret in text]
        assert not leaked, f"{log} shows {leaked}"


if __name__ == "__main__":
    main()
