import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Event

import pytest
import xarray as xr

from mcweather.core.times import parse_period
from mcweather.errors import BusyError, SolverError, StoreError
from mcweather.outputs.manifest import verify
from mcweather.pipeline import health, night, period
from mcweather.pipeline.backfill import run_backfill
from mcweather.pipeline.ingest import ingest
from mcweather.pipeline.summary import RunFailed
from mcweather.store import runs, stretches
from tests.kills import run_until_killed
from tests.pipeline.conftest import PRODUCTION, task

# The run dies just after each of these, in the order of a night.
BEFORE_COMMIT = [
    "mcweather.store.claims:write_rows",
    "mcweather.store.deliveries:store_delivery",
    "mcweather.store.runs:set_periods",
    "mcweather.pipeline.workspace:Workspace.save_checked",
    "mcweather.pipeline.workspace:Workspace.save_groups",
    "mcweather.pipeline.workspace:Workspace.save_filled",
    "mcweather.pipeline.period:store_scores",
    "mcweather.store.work:complete",
]
AFTER_COMMIT = [
    "mcweather.pipeline.period:PeriodRun.commit",
    "mcweather.outputs.archive:write_parts",
    "mcweather.outputs.archive:put_in_place",
    "mcweather.store.work:mark_published",
    "mcweather.store.runs:close_run",
]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def undisturbed():
    """Holds the one service that all tests compare with."""
    return []


@pytest.fixture
def second_night(new_service, weather, undisturbed):
    """Gives a service a first night and the second's file, and returns a twin that has run both undisturbed."""

    def start(service):
        data = weather(9, per_hour=6)
        service.configure(**PRODUCTION)
        service.drop(data.isel(time=slice(-144)))
        service.run()
        service.drop(data.isel(time=slice(-144, None)))
        return service

    def prepare(service):
        if not undisturbed:
            undisturbed.append(start(new_service()))
            undisturbed[0].run()
        start(service)
        return undisturbed[0]

    return prepare


def assert_alike(service, twin):
    assert service.state() == twin.state()
    archives = [each.archived().drop_vars(["air_temperature_run", "air_pressure_run"]) for each in (service, twin)]
    xr.testing.assert_equal(*archives)
    assert verify(service.network.archive) == []


def test_a_run_killed_at_each_step(service, second_night):
    twin = second_night(service)
    last_good, files = service.state()["series"], service.archive_bytes()
    for place in BEFORE_COMMIT:
        run_until_killed(service.run, place)
        assert (service.state()["series"], service.archive_bytes()) == (last_good, files), place
    assert "failed_run" in [alarm.kind for alarm in health.assess(service.network).alarms]
    for place in AFTER_COMMIT:
        run_until_killed(service.run, place)
        assert service.state() == twin.state(), place
        assert verify(service.network.archive) == []
    service.run()
    assert_alike(service, twin)
    assert service.query("SELECT DISTINCT state FROM runs ORDER BY 1") == [("interrupted",), ("succeeded",)]
    assert not list(service.network.work.iterdir())


def test_a_killed_backfill_resumes(new_service, weather):
    service, twin, labels = new_service(), new_service(), []
    for each in (service, twin):
        each.drop(weather(45))
    run_backfill(twin.network)
    run_until_killed(lambda: run_backfill(service.network), "mcweather.pipeline.period:PeriodRun.commit")
    run_backfill(service.network, progress=lambda label, share: labels.append(label))
    assert [label for label in labels if "Storing" in label] == [
        "Storing 2024-05-28 to 2024-06-18",
        "Storing 2024-06-18 to 2024-07-09",
    ]
    assert {label for label in labels if "Filling" in label} == {
        "Filling 2024-05-28 to 2024-06-18",
        "Filling 2024-06-18 to 2024-07-09",
    }
    assert_alike(service, twin)
    assert run_backfill(service.network, parse_period("2024-06-01", "2024-06-02")).start.hour == 1


def test_the_database_goes_away_in_the_middle_of_a_write(postgres, new_service, second_night, monkeypatch):
    service = new_service(postgres.create_database())
    twin = second_night(service)
    last_good, replace_gaps = service.state()["series"], stretches.replace_gaps
    with monkeypatch.context() as patch:
        patch.setattr(stretches, "replace_gaps", lambda *arguments: (postgres.stop(), replace_gaps(*arguments)))
        try:
            with pytest.raises(StoreError) as caught:
                service.run()
        finally:
            postgres.start()
    assert postgres.password not in str(caught.value)
    assert service.state()["series"] == last_good
    service.run()
    assert_alike(service, twin)
    assert postgres.password not in str(service.query("SELECT * FROM runs"))


def test_the_disk_fills_up_under_sqlite(new_service, second_night, monkeypatch):
    service = new_service()
    twin = second_night(service)
    last_good, replace_gaps = service.state()["series"], stretches.replace_gaps

    def on_a_full_disk(tx, *arguments):
        replace_gaps(tx, *arguments)
        tx.execute("PRAGMA max_page_count = 1")
        tx.execute("CREATE TABLE large AS SELECT zeroblob(10000000)")

    with monkeypatch.context() as patch:
        patch.setattr(stretches, "replace_gaps", on_a_full_disk)
        with pytest.raises(StoreError, match="full"):
            service.run()
    assert service.state()["series"] == last_good
    service.run()
    assert_alike(service, twin)


def test_the_archive_cannot_be_written(service, second_night):
    twin = second_night(service)
    files, lock = service.archive_bytes(), service.network.archive / ".lock"
    lock.unlink(missing_ok=True)
    lock.mkdir()  # unlike a lack of rights, this also stops root
    with pytest.raises(RunFailed, match=r"archive.*cannot be written"):
        service.run()
    assert service.archive_bytes() == files
    assert "cannot be written" in (service.folder / "report.html").read_text()
    shutil.rmtree(lock)
    service.run()
    assert_alike(service, twin)


def test_two_runs_at_once(service, second_night):
    twin = second_night(service)
    filling, go_on = Event(), Event()

    def pause(label, share):
        if label.startswith("Filling"):
            filling.set()
            go_on.wait(120)

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(night.run_night, service.network, None, pause)
        try:
            assert filling.wait(120)
            for second in (service.run, lambda: night.begin(service.network)):
                with pytest.raises(BusyError):
                    second()
            assert "failed_run" not in [alarm.kind for alarm in health.assess(service.network).alarms]
        finally:
            go_on.set()
        first.result()
    assert_alike(service, twin)


def test_a_run_of_separate_tasks_holds_the_network_until_it_is_taken_over(service, weather, monkeypatch):
    network = service.network
    service.drop(weather(2))
    ingest(network)
    old = night.begin(network, owner="airflow")
    task("gaps", network, old)
    units = task("graphs", network, old)
    with pytest.raises(BusyError, match="--take-over"):
        service.run()
    night.begin(network, owner="airflow")
    for late_task in (lambda: task("fill", network, old, units[0]), lambda: night.publish(network, old)):
        with pytest.raises(BusyError, match="taken over"):
            late_task()
    assert night.run_night(network, take_over=True).refilled

    night.begin(network, owner="airflow")
    monkeypatch.setattr(runs, "LEASE", timedelta(0))
    assert service.run().failures == {}


def test_one_failed_variable_fails_the_run_and_lets_the_other_publish(new_service, second_night, monkeypatch):
    service = new_service()
    twin, fill_checked = second_night(service), period.fill_checked

    def failing(checked, names, *arguments, **options):
        if names == ["air_pressure"]:
            raise SolverError("It diverged.")
        return fill_checked(checked, names, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(period, "fill_checked", failing)
        with pytest.raises(RunFailed, match="air_pressure: It diverged"):
            service.run()
    latest = service.archived().isel(time=-1)
    assert latest.air_temperature.notnull().all()
    assert latest.air_pressure.isnull().all()
    assert "It diverged" in str(health.assess(service.network).alarms)
    service.run()
    assert_alike(service, twin)


def test_a_task_that_died_without_a_word_fails_the_run(new_service, weather):
    service = new_service(holdouts="true")
    network = service.network
    service.drop(weather(2))
    ingest(network)
    run = night.begin(network)
    task("gaps", network, run)
    first, second = task("graphs", network, run)
    task("fill", network, run, first)
    with pytest.raises(RunFailed) as caught:
        night.publish(network, run)
    assert set(caught.value.summary.failures) == {second["variable"], "holdout scoring"}

    task("fill", network, run, second)
    task("score", network, run)
    assert night.publish(network, run).failures == {}
