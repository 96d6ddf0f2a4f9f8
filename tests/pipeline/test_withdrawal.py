"""Deliveries are taken back, files change, and the series and the archive follow."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

from mcweather.cli import app
from mcweather.errors import InputError
from mcweather.flags import Status
from mcweather.outputs.manifest import read_manifest, verify
from mcweather.pipeline.backfill import run_backfill
from mcweather.pipeline.ingest import ingest
from mcweather.store import entry

T = "air_temperature"

pytestmark = pytest.mark.slow


def command(service, *arguments):
    done = CliRunner().invoke(app, [*map(str, arguments), "--config", str(service.config)], catch_exceptions=False)
    return done.output


def withdraw(service, named, *more):
    return command(service, "withdraw", named, "--reason", "Wrong <file>", "--author", "me", *more)


def readings(service):
    """Those that count, by station and hour of June's first days."""
    assert not ingest(service.network).failures
    rows = service.query("SELECT station, time, value FROM observation_history WHERE superseded_at IS NULL")
    return {
        (station, (time - pd.Timestamp("2024-06-01")) // pd.Timedelta("1h")): value for station, time, value in rows
    }


def write(service, name, values):
    rows = (
        f"{pd.Timestamp('2024-06-01') + pd.Timedelta(hours=hour)},{station},{value}\n"
        for (station, hour), value in values.items()
    )
    (service.folder / "stations.csv").write_text("station,lat,lon\na,50,4\nb,50,4.1\n")
    (path := service.folder / "incoming" / name).write_text(f"time,station,{T}\n{''.join(rows)}")
    ingest(service.network)
    return path


def hours(stations, span, offset=0):
    return {(station, hour): hour / 10 + offset + "abc".index(station) for station in stations for hour in span}


def test_a_wrong_file_leaves_only_its_history(service, weather):
    data = weather(3)
    service.drop(data)
    service.run()
    clean = service.state()
    wrong = service.drop(data.isel(station=[1]).assign_coords(station=["s00"]), "oops.csv")
    service.run()
    before = service.state()["series"]
    assert before != clean["series"]

    assert "Withdrew 2: oops.csv" in withdraw(service, wrong)
    assert service.state()["series"] == before
    service.run()
    assert [service.state()[name] for name in ("series", "gaps")] == [clean["series"], clean["gaps"]]
    assert service.query("SELECT count(superseded_at) FROM observation_history WHERE delivery = 'oops.csv'") == [(144,)]
    assert "Withdrawn by me" in command(service, "deliveries")
    assert [row["withdrawn_reason"] for row in json.loads(command(service, "deliveries", "--json"))] == [
        None,
        "Wrong <file>",
    ]

    withdraw(service, 2, "--undo")
    service.run()
    assert service.state()["series"] == before


def test_a_station_and_a_month_that_never_were_go_and_can_come_back(service, weather):
    data = weather(2)
    service.drop(data)
    service.run()
    clean = service.state()
    service.drop(weather(2, "2014-03-05").isel(station=[0]).assign_coords(station=["ghost"]), "old.csv")
    service.drop(weather(2, "2024-06-20"), "later.csv")
    service.run()
    for name in ("old.csv", "later.csv"):
        withdraw(service, name)
    service.run()
    assert [service.state()[name] for name in ("series", "gaps")] == [clean["series"], clean["gaps"]]
    archive = service.network.archive
    states = {month: entry.state for month, entry in read_manifest(archive).current.items()}
    assert (states["2014-03"], states["2024-06"]) == ("withdrawn", "withdrawn")
    assert (archive / "superseded" / "main_2014-03_v1.nc").exists()
    assert not list(archive.glob("2014/*")) + list(archive.glob("2024/*-06_*"))
    assert "2014-03 withdrawn" in command(service, "changes")

    withdraw(service, "old.csv", "--undo")
    assert [path.name for path in service.run().files if "2014" in path.name] == ["main_2014-03_v2.nc"]
    assert verify(archive) == []


def test_the_only_delivery_can_be_withdrawn(new_service, weather):
    service = new_service()
    path = service.drop(weather(1))
    service.run()
    withdraw(service, path)
    assert service.run().end is None
    assert service.query("SELECT * FROM series") == service.query("SELECT * FROM gaps") == []
    assert [entry.state for entry in read_manifest(service.network.archive).current.values()] == ["withdrawn"]


@pytest.mark.parametrize("repeats", [1, entry.MOST_REPEATS + 2])
def test_what_another_file_also_gave_stays(service, repeats):
    wrong = [write(service, f"{n}.csv", hours("a", range(4)) | {("b", 9): n}) for n in range(repeats)]
    write(service, "right.csv", hours("a", range(4)))
    assert service.query("SELECT count(*) FROM revisions WHERE superseded_at IS NULL")[0][0] <= 4 * entry.MOST_REPEATS
    for path in wrong:
        withdraw(service, path)
    assert readings(service) == hours("a", range(4))


def test_a_file_counts_as_it_now_stands(service):
    first = hours("ab", range(8))
    without_a_row = {key: value for key, value in first.items() if key != ("a", 3)}
    renamed = {(station.replace("b", "c"), hour): value for (station, hour), value in first.items()}
    for version in (first, hours("ab", range(8), 5), first, without_a_row, hours("ab", range(7)), first, renamed):
        write(service, "a.csv", version)
        assert readings(service) == version


@pytest.mark.parametrize(
    "later",
    [
        hours("ab", range(4, 12)),
        hours("ab", range(8, 16)),
        hours("ab", range(-8, 1)),
        hours("c", range(8)),
        {("a", 2): 9},
    ],
    ids=["rolls", "is rotated", "goes back", "is another station's", "holds a correction"],
)
def test_a_name_that_is_used_again_withdraws_nothing(new_service, later):
    service = new_service()
    write(service, "a.csv", hours("ab", range(8)))
    write(service, "a.csv", later).unlink()
    assert readings(service) == hours("ab", range(8)) | later


def test_a_path_names_the_file_as_it_now_stands(new_service):
    service = new_service()
    for span in (range(-20, -10), range(2), range(4), range(6)):
        write(service, "a.csv", hours("a", span))
    path = write(service, "a.csv", hours("a", range(6), 5))
    assert "earlier versions" in withdraw(service, path)
    assert readings(service) == hours("a", [*range(-20, -10), *range(6)])
    withdraw(service, path)
    assert readings(service) == hours("a", range(-20, -10))
    write(service, "a.csv", hours("a", range(7)))
    assert readings(service) == hours("a", [*range(-20, -10), *range(7)])


def test_withdrawn_content_stays_out_under_any_name(new_service):
    service = new_service()
    path = write(service, "a.csv", hours("a", range(3)))
    shutil.copy(path, path.with_name("copy.csv"))
    ingest(service.network)
    withdraw(service, "copy.csv")
    shutil.copy(path, path.with_name("again.csv"))
    assert "again.csv stays out" in ingest(service.network).notes[0]
    ingest(service.network, reread=True)
    assert readings(service) == {}


@pytest.mark.parametrize(("zone", "grown"), [("+08:00", False), ("-05:00", False), ("-05:00", True)])
def test_a_reread_replaces_all_that_the_file_gave_and_keeps_its_place(service, zone, grown):
    local = {key: value for key, value in hours("ab", range(30)).items() if not (key[0] == "a" and 9 < key[1] < 20)}
    for last in (27, 28, 28 if grown else 29):
        write(service, "a.csv", {key: value for key, value in local.items() if key[1] <= last})
    shift = int(zone[:3])
    (service.folder / "incoming" / "fix.csv").write_text(f"time,station,{T}\n2024-06-01T12:00Z,b,-3\n")
    service.run()
    if grown:
        with (service.folder / "incoming" / "a.csv").open("a") as file:
            file.write("2024-06-02 05:00:00,a,2.9\n2024-06-02 05:00:00,b,3.9\n")
    service.configure(sources=f'[{{ path = "incoming", timezone = "{zone}" }}]')
    run_backfill(service.network, reread=True)
    expected = {(station, hour - shift): value for (station, hour), value in local.items()} | {("b", 12): -3}
    assert readings(service) == expected
    assert service.query("SELECT count(*) FROM series WHERE status IN ('observed', 'replaced')") == [(len(expected),)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["b.cvs"], 'Did you mean "b.csv"'),
        ([99], "Nothing was delivered"),
        (["a.csv"], "withdrawn already"),
        (["b.csv", "--undo"], "not withdrawn"),
        (["b.csv", "--reason", " "], "needs a reason"),
    ],
)
def test_a_withdrawal_that_makes_no_sense_is_refused(new_service, arguments, message):
    service = new_service()
    withdraw(service, write(service, "a.csv", hours("a", range(3))))
    write(service, "b.csv", hours("b", range(3)))
    with pytest.raises(InputError, match=message):
        withdraw(service, *arguments)
    assert readings(service) == hours("b", range(3))


def test_a_final_month_is_reissued_only_for_cause(new_service, weather):
    data, service = weather(20), new_service(method='"grals"')
    data[T][160:170, 1] = data.air_pressure[160:170, 2] = np.nan
    service.drop(data)
    service.run()

    def may():
        service.run()
        entry = read_manifest(service.network.archive).current["2024-05"]
        return entry.version, list(entry.changes)

    exclusion = "override", "exclude", "s00", "air_pressure", "--reason", "Leak"
    command(service, *exclusion, "--start", "2024-06-01", "--end", "2024-06-01")
    assert may()[0] == 1
    command(service, *exclusion, "--start", "2024-05-31", "--end", "2024-05-31")
    assert may() == (2, ["air_pressure"])
    service.configure(method='"linear"')
    assert may()[0] == 2
    run_backfill(service.network)
    assert may() == (3, ["air_pressure", T])


def test_a_paused_variable_is_made_up_for(new_service, weather):
    data, service = weather(30), new_service()
    for days, variables in ((slice(48), "[]"), (slice(48, 400), f'["{T}"]'), (slice(400, None), "[]")):
        service.configure(variables=variables)
        service.drop(data.isel(time=days))
        service.run()
    assert (service.archived().air_pressure_status == Status.OBSERVED).sum() == data.air_pressure.count()


def test_the_summary_counts_what_the_export_has(new_service, weather, tmp_path):
    data, service = weather(6), new_service(fill__max_days_from_observation=1)
    data[T][24:, 0] = data.air_pressure[:, 1] = np.nan
    service.drop(data)
    counts = service.run().counts
    command(service, "export", "-o", tmp_path / "all.nc")
    exported = xr.load_dataset(tmp_path / "all.nc")
    assert counts[T]["missing"] == 96
    for name in data:
        assert (
            list(counts[name].values()) == np.bincount(exported[f"{name}_status"].values.ravel(), minlength=4).tolist()
        )


def test_a_file_that_was_moved_is_read_again_as_what_it_was(new_service):
    service = new_service()
    path = write(service, "a.csv", hours("a", range(5)))
    path.rename(path.with_name("done.csv"))
    ingest(service.network)
    service.configure(sources='[{ path = "incoming", timezone = "+02:00" }]')
    ingest(service.network, reread=True)
    assert readings(service) == {("a", hour - 2): hour / 10 for hour in range(5)}
    withdraw(service, "done.csv")
    assert readings(service) == {}


def test_an_hourly_gauge_may_come_before_the_rest_of_its_network(new_service, network):
    service = new_service(step_minutes=10)
    service.drop(network("1h", precipitation_amount=[0, 1] * 12))
    assert "step_minutes = 60" in str(ingest(service.network).failures)
    service.drop(network(air_temperature=range(24)))
    assert (outcome := ingest(service.network)).values == 48
    assert not outcome.failures


def test_the_future_is_set_aside_whatever_the_source(new_service):
    service = new_service(sources='[{ kind = "python", factory = "own.py:Own" }]')
    (service.folder / "stations.csv").write_text("station,lat,lon\na,50,4\n")
    (service.folder / "own.py").write_text(
        "import pandas as pd\nfrom mcweather.sources.base import Delivery, Source\n"
        "rows = pd.DataFrame({'time': ['2024-06-01', '2099-01-01'], 'station': 'a', 'value': 1.0})\n"
        "class Own(Source):\n    def deliveries(self, request):\n"
        "        yield Delivery('own', lambda: [rows.assign(variable='air_temperature')])\n"
    )
    assert ingest(service.network).notes == ["own: 1 rows were set aside for a stamp in the future."]
    assert readings(service) == {("a", 0): 1}


def test_one_version_can_be_withdrawn_or_all(new_service):
    service = new_service()
    write(service, "a.csv", hours("a", range(-40, -36)) | hours("b", range(4)))
    write(service, "a.csv", hours("ab", range(4)))
    withdraw(service, 1)
    assert readings(service) == hours("ab", range(4))
    write(service, "a.csv", hours("ab", range(20, 24)))
    withdraw(service, "a.csv", "--all-versions")
    assert readings(service) == {}
