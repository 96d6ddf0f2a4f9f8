"""A backfill's periods, shared among workers and interrupted by nights."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event

import numpy as np
import pytest
import xarray as xr

from mcweather.core.times import ALL_TIME
from mcweather.errors import BusyError
from mcweather.flags import Method, Status
from mcweather.outputs.manifest import read_manifest
from mcweather.pipeline import backfill, health, night, period, relay, rulings, turns
from mcweather.pipeline.backfill import run_backfill
from mcweather.pipeline.summary import RunFailed
from mcweather.simulation.network import simulate
from tests.kills import run_until_killed
from tests.pipeline.conftest import task

P = "air_pressure"
DAY = 24
FAULTS = "SELECT station, kind, start_time, end_time, size FROM sensor_faults ORDER BY 1, 3"

pytestmark = pytest.mark.slow


class Died(BaseException):
    """No step can record it."""


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    for name in ("POLL_SECONDS", "_LOCK_SECONDS"):
        monkeypatch.setattr(turns, name, 0.1)


def pressure(days):
    data = simulate(8, days, step_minutes=60, start="2024-02-02", variables=[P], seed=3).truth
    data = data.drop_vars("name").astype(float).round(1)
    data[P][5::50, 3] = np.nan
    return data


def given(service, data):
    service.configure(fill__history_days=20, fill__max_gap_days=90, fill__standard_errors="false")
    service.drop(data)
    return service


def failed_runs(service):
    return [alarm.message for alarm in health.assess(service.network).alarms if alarm.kind == "failed_run"]


def test_workers_in_any_order_give_what_one_period_at_a_time_gives(postgres, new_service, monkeypatch):
    """With a fault and impossible readings that outlast what a period reads, and a long outage."""
    data = pressure(126)
    data[P][45 * DAY :, 0] -= 3
    data[P][15 * DAY : 100 * DAY, 1] = 0
    data[P][45 * DAY : 55 * DAY, 2] = np.nan
    service, twin = new_service(postgres.create_database()), given(new_service(), data)
    with monkeypatch.context() as patch:
        patch.setattr(relay, "MOST_PERIODS", 1)
        patch.setattr(relay, "QUICK_METHOD", "idw")
        run_backfill(twin.network)

    monkeypatch.setattr(relay, "MOST_PERIODS", 4)
    network, fill, rng = given(service, data).network, period.PeriodRun.fill, random.Random(1)
    methods, held = [], []

    def slow(steps, unit):
        time.sleep(rng.random() / 5)
        methods.append(steps.method)
        held.append(len(list(steps.files.folder.parent.iterdir())))
        fill(steps, unit)

    monkeypatch.setattr(period.PeriodRun, "fill", slow)
    run, _ = backfill.begin(network, ALL_TIME, "tasks")
    for _ in ("fill", "refill"):
        with ThreadPoolExecutor(3) as workers:
            parts = [workers.submit(backfill.fill, network, run, 1) for _ in range(backfill.outlook(network, run)[0])]
        assert [len(part.result()) for part in parts] == [1] * len(parts)
        assert parts
    assert backfill.outlook(network, run)[0] == 0
    backfill.publish(network, run)
    assert (service.state(), service.query(FAULTS)) == (twin.state(), twin.query(FAULTS))
    xr.testing.assert_equal(service.archived(), twin.archived())
    assert ("S001", data.indexes["time"][-1]) in [(fault[0], fault[3]) for fault in service.query(FAULTS)]
    assert (service.result()[f"{P}_status"][16 * DAY : 100 * DAY, 1] == Status.REPLACED).all()
    assert "grals" in methods
    assert not (service.result()[f"{P}_method"][45 * DAY : 55 * DAY, 2] == Method.GRALS).any()
    assert max(held) == 4
    assert not list(network.work.iterdir())


def test_a_night_has_its_turn_and_does_only_its_own_work(new_service):
    service, data, reached, go_on = new_service(), pressure(85), Event(), Event()
    network = given(service, data.isel(time=slice(-DAY))).network

    def pause(label, share):
        if label == "Filling 2024-02-23 to 2024-03-15":
            reached.set()
            go_on.wait(120)

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run_backfill, network, progress=pause)
        try:
            assert reached.wait(120)
            with pytest.raises(BusyError):
                run_backfill(network)
            # A correction, in the very period that is being filled.
            data[P][30 * DAY, 4] += 0.1
            service.drop(data.isel(time=[30 * DAY, *range(-DAY, 0)]))
            assert service.run().run == 2
            assert (service.result()[f"{P}_status"][-7 * DAY :] != Status.MISSING).all()
            assert service.result()[P][33 * DAY : -8 * DAY].isnull().all()
            assert {entry.state for entry in read_manifest(network.archive).files} == {"provisional"}
            assert not failed_runs(service)
            assert any("has 3 of its periods left" in note for note in health.assess(network).notes)
        finally:
            go_on.set()
        assert running.result().run == 1
    result = service.result()
    np.testing.assert_array_equal(result[P].where(result[f"{P}_status"] == Status.OBSERVED), data[P])
    assert service.query("SELECT DISTINCT run_id FROM estimates WHERE time < '2024-02-28'") == [(1,)]
    assert service.query("SELECT state FROM runs") == [("succeeded",)] * 2
    editions = [(entry.state, entry.version) for entry in read_manifest(network.archive).current.values()]
    assert editions[:2] == [("final", 1)] * 2


def test_a_backfills_tasks_give_way_to_a_nights_and_leave_it_the_faults(new_service, monkeypatch):
    data = pressure(105)
    data[P][45 * DAY :, 0] -= 3
    network = (service := given(new_service(), data)).network
    service.run()
    files, (fault,) = service.archive_bytes(), service.query(FAULTS)
    service.configure(method='"linear"')
    monkeypatch.setattr(relay, "MOST_PERIODS", 1)
    run, _ = backfill.begin(network := service.network, ALL_TIME, "backfill")
    backfill.fill(network, run, 1)

    own = night.begin(network, owner="night")
    for step in (lambda: backfill.fill(network, run, 1), lambda: backfill.publish(network, run)):
        with pytest.raises(turns.NightsTurn):
            step()
    task("gaps", network, own)
    with pytest.raises(RunFailed) as caught:
        night.publish(network, own)
    assert len(caught.value.summary.faults) == 1
    assert {name: files[name] for name in files if "_v" in name}.items() <= service.archive_bytes().items()
    assert len(service.archive_bytes()) == len(files)

    assert backfill.publish(network, run).failures == {}
    assert service.query(FAULTS) == [fault]
    assert failed_runs(service) == [f"Run {own} failed. {P}: It did not finish."]


def test_a_night_completes_a_dead_backfill(new_service):
    service = given(new_service(), pressure(43))
    run_until_killed(lambda: run_backfill(service.network), "mcweather.pipeline.period:PeriodRun.fill")
    assert failed_runs(service) == ["Run 1 died. The next run completes its work."]
    service.run()
    assert service.result()[P].shape == (43 * DAY, 8)
    assert service.result()[P].notnull().all()
    assert not failed_runs(service)


def test_what_is_withdrawn_meanwhile_is_not_filled(service):
    data = pressure(45)
    given(service, data.isel(time=slice(30 * DAY, None)))
    wrong = service.drop(data.isel(time=slice(30 * DAY)))
    run, _ = backfill.begin(service.network, ALL_TIME, "tasks")
    rulings.withdraw(service.network, str(wrong), "Another network's", "me")
    service.run()
    backfill.publish(service.network, run)
    assert service.result().indexes["time"].equals(data.indexes["time"][30 * DAY :])


@pytest.mark.parametrize(("step", "error"), [("fill_checked", Died), ("commit_variable", ValueError)])
def test_a_failed_period_fails_the_backfill_and_the_rest_is_stored(new_service, monkeypatch, step, error):
    network = (service := given(new_service(), pressure(43))).network
    real = getattr(period, step)

    def failing(*arguments, **options):
        start = arguments[2].indexes["time"][0] if step == "commit_variable" else arguments[2]
        if f"{start:%m-%d}" == "02-03":
            raise error("It diverged.")
        return real(*arguments, **options)

    run, _ = backfill.begin(network, ALL_TIME, "tasks")
    with monkeypatch.context() as patch:
        patch.setattr(period, step, failing)
        for _ in range(relay.MOST_TRIES):
            with suppress(Died):
                backfill.fill(network, run, 2)
        with pytest.raises(RunFailed, match="did not finish" if error is Died else "diverged"):
            backfill.publish(network, run)
    assert service.result()[P].notnull().all("station").values.tolist() == [True] * DAY + [False] * 504 + [True] * 504
    assert read_manifest(network.archive).current["2024-02"].state == "provisional"
    assert run_backfill(network).start.day == 3
    assert service.result()[P].notnull().all()
