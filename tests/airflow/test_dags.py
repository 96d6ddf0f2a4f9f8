import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path

import pytest
import xarray as xr

from mcweather.config import load_config
from mcweather.pipeline import night
from mcweather.pipeline.backfill import run_backfill
from tests.airflow import driver
from tests.archives import current_files
from tests.cluster.networks import assert_same_series, write_network

ROOT = Path(__file__).resolve().parents[2]
ONE_LINE = "from mcweather.orchestration.airflow_dags import build_dags; build_dags()"
MORNING = datetime(2025, 4, 4, 2, 30, tzinfo=UTC)
VARIABLES = ["air_temperature", "wind_speed"]
HOURLY = {"stations": 6, "days": 45, "step_minutes": 60, "variables": VARIABLES}

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("airflow")]


@pytest.fixture(scope="module")
def environment(tmp_path_factory, unavailable):
    if not find_spec("airflow"):
        unavailable("the airflow extra is not installed")
    return {
        "AIRFLOW_HOME": str(tmp_path_factory.mktemp("airflow")),
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__MAX_MAP_LENGTH": "2",
        "MCWEATHER_LONG_POOL": "long",
    }


@pytest.fixture(scope="module")
def airflow(environment):
    with ProcessPoolExecutor(1, get_context("spawn"), driver.start, (environment,)) as process:
        yield lambda function, *arguments, **named: process.submit(function, *arguments, **named).result()


def small_network(folder):
    return write_network(folder, 'method = "idw"', stations=6, days=3, variables=VARIABLES)


@pytest.fixture
def config(tmp_path):
    return small_network(tmp_path)


@pytest.fixture(scope="module")
def by_hand(tmp_path_factory):
    config = small_network(tmp_path_factory.mktemp("by_hand"))
    night.run_night(load_config(config).network())
    return config


def archived(config):
    return xr.load_dataset(*current_files(load_config(config).network().archive))


@pytest.mark.parametrize("dates", [{"logical_date": MORNING, "run_after": MORNING}, {"logical_date": None}])
def test_the_night_gives_what_the_command_gives(airflow, config, by_hand, dates):
    run = airflow(driver.run, config, "night", **dates)
    assert run["state"] == "success"
    assert set(run["tasks"].values()) == {"success"}
    assert {"gaps", "graphs", "air_temperature 0", "wind_speed 0", "score", "publish"} <= set(run["tasks"])
    assert_same_series(config, by_hand)
    assert (archived(config).air_temperature_status == 1).any()
    [event] = run["events"]
    assert (event["failed"], event["end"]) == ([], "2025-04-04T00:00:00Z")
    assert run["largest_xcom"] < 1000


def test_a_night_with_nothing_new_succeeds_and_health_follows_the_clock(airflow, config):
    night.run_night(load_config(config).network(), MORNING)
    before = archived(config)
    assert airflow(driver.run, config, "night", run_after=MORNING.replace(hour=3))["state"] == "success"
    xr.testing.assert_identical(archived(config), before)
    assert airflow(driver.run, config, "health", run_after=MORNING)["state"] == "success"
    assert airflow(driver.run, config, "health", run_after=MORNING.replace(day=9))["state"] == "failed"


def test_a_failed_variable_fails_the_run_but_the_others_are_published(airflow, config, by_hand):
    run = airflow(driver.run, config, "night", failing="wind_speed")
    assert (run["state"], run["retried"]) == ("failed", set())
    assert {task for task, state in run["tasks"].items() if state != "success"} == {"wind_speed 0", "verdict"}
    assert run["events"][0]["failed"] == ["wind_speed"]
    assert [name in archived(config) for name in VARIABLES] == [True, False]
    night.run_night(load_config(config).network())
    assert_same_series(config, by_hand)


def test_an_unwritable_archive_is_retried_and_not_announced(airflow, config):
    (config.parent / "archive").write_text("in the way")
    run = airflow(driver.run, config, "night")
    assert (run["state"], run["retried"], run["events"]) == ("failed", {"publish"}, [])


def test_a_night_that_cannot_have_the_network_fails(airflow, config):
    night.begin(load_config(config).network(), owner="someone else")
    run = airflow(driver.run, config, "night")
    assert (run["state"], run["retried"], run["events"]) == ("failed", {"begin"}, [])


def test_ingestion_backfill_and_retuning_run(airflow, tmp_path):
    config, by_hand = (
        write_network(tmp_path / name, 'method = "idw"\nstep_minutes = 60', **HOURLY) for name in ("dag", "by_hand")
    )
    assert airflow(driver.run, config, "ingest", logical_date=None)["state"] == "success"
    dates = {"start": "2025-04-01", "end": "2025-05-15"}
    run = airflow(driver.run, config, "backfill", night_first=True, run_conf=dates)
    assert (run["state"], len(run["events"]), len(run["rescheduled"]), run["retried"]) == ("success", 1, 1, set())
    # Three periods, in as many tasks as Airflow is set to allow.
    first, second = sorted(task.split(" to ") for task in run["tasks"] if " to " in task)
    assert (first[0], first[1], second[1]) == ("2025-04-01", second[0], "2025-05-16")
    run_backfill(load_config(by_hand).network())
    assert_same_series(config, by_hand)

    run = airflow(driver.run, config, "backfill", failing="wind_speed", run_conf={"start": "2025-05-15"})
    assert (run["state"], run["events"][0]["failed"]) == ("failed", ["wind_speed"])
    assert airflow(driver.run, config, "retune")["state"] == "success"


def test_each_network_has_its_own_guarded_dags(airflow, config):
    with config.open("a") as file:
        file.write('\n[networks.coast]\nsources = [{kind = "files", path = "x"}]\nschedule = {ingest = "off"}')
    dags = airflow(driver.describe, config)
    jobs = ("ingest", "night", "health", "backfill", "retune")
    assert set(dags) == {f"mcweather_{network}_{job}" for network in ("sim", "coast") for job in jobs}
    assert [dags[f"mcweather_{network}_ingest"]["cron"] for network in ("sim", "coast")] == ["*/30 * * * *", None]
    assert not any(dag["overlaps"] for dag in dags.values())
    assert {task for dag in dags.values() for task in dag["unguarded"]} == {"verdict"}
    long = {dag_id.rpartition("_")[2] for dag_id, dag in dags.items() if dag["pools"] != {"default_pool"}}
    assert long == {"backfill", "retune"}
    assert dags["mcweather_sim_backfill"]["priorities"] == {-1, -2}
    after = dags["mcweather_sim_night"]["after"]
    assert after["publish"] == ({"begin", "fill", "score"}, "all_done")


@pytest.mark.parametrize(
    ("head", "line", "failing", "cause"),
    [
        ("", "refil_days = 3", ["coast_"], "refil_days is not a setting"),
        ("", 'schedule.night = "30 25 * * *"', ["coast_"], 'schedule.night: "30 25 * * *"'),
        ("", 'schedule.health = "0 0 31 2 *"', ["coast_"], "schedule.health"),
        ("", 'schedule.ingest = "@often"', ["coast_"], "schedule.ingest"),
        ("", '[networks."a b"]', [""], "cannot name a network"),
        ("", "refill_days = ", ["sim_", "coast_"], "not valid TOML"),
        ('databse = "a.db"', "", ["sim_", "coast_"], "databse is not a setting"),
    ],
)
def test_a_faulty_config_leaves_a_failing_health_and_the_other_networks(airflow, tmp_path, head, line, failing, cause):
    tables = (f'[networks.{name}]\nsources = [{{path = "x"}}]' for name in ("sim", "coast"))
    (tmp_path / "a.toml").write_text("\n".join([head, *tables, line]))
    failures, dags = airflow(driver.failures, tmp_path / "a.toml")
    assert set(failures) == {f"mcweather_{name}health" for name in failing}
    assert all(cause in failure for failure in failures.values())
    assert len(dags - set(failures)) == 5 * len({"sim_", "coast_"} - set(failing))


def test_health_fails_for_a_misspelt_key_and_for_no_config_at_all(airflow, tmp_path):
    (tmp_path / "a.toml").write_text("[networks.sim]\nsorces = []")
    run = airflow(driver.run, tmp_path / "a.toml", "health")
    assert (run["state"], run["tasks"], run["retried"]) == ("failed", {"health": "failed"}, set())
    for config, cause in ((tmp_path / "none.toml", "does not exist"), ("", "MCWEATHER_CONFIG is not set")):
        assert cause in airflow(driver.failures, config)[0]["mcweather_health"]


def python(code, environment):
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]


def test_the_dag_file_loads_no_numerical_library(environment, config):
    heavy = {"numpy", "pandas", "xarray", "scipy", "numba", "torch"}
    path = str(ROOT / "dags/mcweather_dags.py")
    code = f"import runpy, sys; runpy.run_path({path!r}); print({heavy} & set(sys.modules))"
    assert python(code, environment | {"MCWEATHER_CONFIG": str(config)}) == "set()"


def test_the_documented_line_gives_the_dags(environment, config, tmp_path):
    assert ONE_LINE in (ROOT / "docs/operations.md").read_text()
    (tmp_path / "weather.py").write_text(ONE_LINE)
    code = f"from airflow.dag_processing.dagbag import DagBag; print(len(DagBag({str(tmp_path)!r}).dags))"
    assert python(code, environment | {"MCWEATHER_CONFIG": str(config)}) == "5"
