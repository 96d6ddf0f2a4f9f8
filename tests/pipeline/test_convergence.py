"""The series depends on what was delivered: not on how it was cut, ordered or spread over nights."""

import os

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from mcweather.flags import Check, Method, Reason, Status
from mcweather.pipeline import rulings
from mcweather.pipeline.ingest import ingest

T, RH, RAIN = "air_temperature", "relative_humidity", "precipitation_amount"
STATIONS = ["counter", "hourly", "frozen", "absent", "sound", "steady"]
SETTINGS = {
    "step_minutes": 20,
    "sources": f'[{{ path = "incoming" }}, {{ path = "counted", counters = "{RAIN}" }}]',
    "fill__standard_errors": "false",
    "fill__max_days_from_observation": 12,
    "fill__max_gap_days": 25,
}

pytestmark = pytest.mark.slow


def clean_record():
    """Fifty days: a rain counter with an outage and a glitch, an hourly gauge, a long freeze and a long outage."""
    rng, times = np.random.default_rng(0), pd.date_range("2024-03-10 00:20", periods=50 * 72, freq="20min")
    hours, day = np.arange(len(times)) / 3, np.arange(len(times)) // 72
    common, showers = 10 + 5 * np.sin(hours * np.pi / 12) + 3 * np.sin(hours / 21), np.sin(hours / 5) > 0.7
    tables = {
        station: pd.DataFrame(
            {
                "time": times,
                "station": station,
                RH: (100 - 2.5 * common + rng.normal(0, 1, len(times))).clip(5, 94).round(1),
                RAIN: (showers * rng.uniform(0.3, 0.7, len(times))).round(1),
            }
        )
        for station in STATIONS
    }
    counts = 100 + tables["counter"][RAIN].cumsum().round(1)
    counts[1000] = 3.3
    tables["counter"][RAIN] = counts.where((day < 19) | (day > 29))
    tables["hourly"][RAIN] = tables["hourly"][RAIN].rolling(3).sum().round(1).where((times.minute == 0) & (day != 30))
    tables["frozen"].loc[(day > 14) & (day < 30), RH] = 100
    tables["absent"] = tables["absent"][(day < 8) | (day > 38)]
    return pd.concat(tables.values(), ignore_index=True)


def start(new_service):
    service = new_service(**SETTINGS)
    (service.folder / "counted").mkdir()
    sites = {"station": STATIONS, "lat": 50 + np.arange(6) // 3 * 0.1, "lon": 4 + np.arange(6) % 3 * 0.1}
    pd.DataFrame(sites).to_csv(service.folder / "stations.csv", index=False)
    return service


def drop(service, name, table):
    """Returns the files."""
    paths = []
    for is_counter, part in table.groupby(table["station"] == "counter"):
        paths.append(service.folder / ("counted" if is_counter else "incoming") / name)
        part.to_csv(paths[-1], index=False)
    return paths


def facts(result):
    """All but the estimates. The shares of a total are no estimate of its sum."""
    found = xr.Dataset()
    for name in (RH, RAIN):
        measured = (result[f"{name}_status"] == Status.OBSERVED) | (result[f"{name}_method"] == Method.CATCH_UP)
        found[name] = result[name].where(measured).round(9)
        found.update({key: result[key] for key in (f"{name}_{field}" for field in ("status", "qc", "original"))})
    return found.reset_coords(drop=True)


@pytest.mark.xdist_group("convergence")
def test_any_way_of_delivering_gives_the_series_of_one_run(new_service):
    record, once = clean_record(), start(new_service)
    drop(once, "all.csv", record)
    once.run()
    expected = once.result()
    assert (expected[f"{RH}_qc"].sel(station="frozen") == Check.FROZEN).sum() == 15 * 72 - 1
    assert (expected[f"{RH}_reason"].sel(station="absent") == Reason.FAR_FROM_OBSERVATIONS).sum() == 31 * 72
    counts = record[record["station"] == "counter"][RAIN]
    assert expected[RAIN].sel(station="counter")[1:].sum() == pytest.approx(counts.iloc[-1] - counts.iloc[0])

    class Deliveries(RuleBasedStateMachine):
        @initialize(seed=st.integers(0, 2**32))
        def cut(self, seed):
            self.service, self.rng, self.wrong, self.files = start(new_service), np.random.default_rng(seed), [], 0
            times = record["time"].unique()
            piece = np.searchsorted(np.sort(self.rng.choice(times, 7)), record["time"])
            # Some stations' rows, and some rows of any station, come in files of their own.
            apart = record["station"].isin(self.rng.choice(STATIONS, 2)) & (piece % 2 == seed % 2)
            late = self.rng.random(len(record)) < 0.03
            self.waiting = [part for _, part in record.groupby(np.where(late, 99, 2 * piece + apart))]

        def drop(self, table):
            self.files += 1
            paths = drop(self.service, f"{self.files}.csv", table)
            assert not ingest(self.service.network).failures
            return paths

        @precondition(lambda self: self.waiting)
        @rule(in_order=st.booleans(), count=st.integers(1, 3), nightly=st.booleans())
        def deliver(self, in_order, count, nightly):
            for _ in range(min(count, len(self.waiting))):
                self.drop(self.waiting.pop(0 if in_order else self.rng.integers(len(self.waiting))))
            if nightly:
                self.service.run()

        @rule(mistake=st.sampled_from(["station", "stranger", "year", "hours", "values"]))
        def deliver_a_wrong_file(self, mistake):
            # Counts that are passed off as amounts would be refused.
            own = record[record["station"] == self.rng.choice(STATIONS[mistake in ("station", "stranger") :])]
            rows = own[self.rng.integers(len(own) - 5) :][: self.rng.integers(5, 500)]
            changes = {
                "station": {"station": self.rng.choice(STATIONS)},
                "stranger": {"station": "stranger"},
                "year": {"time": rows["time"] - pd.DateOffset(years=10)},
                "hours": {"time": rows["time"] + pd.Timedelta(hours=self.rng.integers(-900, 900))},
                "values": {RH: rows[RH] - 7},
            }
            self.wrong += self.drop(rows.assign(**changes[mistake], remark=self.files))

        @precondition(lambda self: self.wrong)
        @rule()
        def withdraw(self):
            rulings.withdraw(self.service.network, str(self.wrong.pop(self.rng.integers(len(self.wrong)))), "No", "me")

        @rule(days=st.none() | st.integers(1, 50))
        def run(self, days):
            self.service.run(days and record["time"].min() + pd.Timedelta(days=days, hours=2.5))

        def teardown(self):
            if hasattr(self, "service"):
                while self.waiting:
                    self.deliver(True, 3, False)
                while self.wrong:
                    self.withdraw()
                self.service.run()
                xr.testing.assert_equal(facts(self.service.result()), facts(expected))
                view = "SELECT station, variable, time, status, qc, CASE WHEN method IS NULL THEN value END FROM series"
                assert sorted(self.service.query(view), key=str) == sorted(once.query(view), key=str)
                xr.testing.assert_equal(facts(self.service.archived()), facts(once.archived()))

    budget = settings(
        max_examples=int(os.environ.get("CONVERGENCE_EXAMPLES", 4)), stateful_step_count=14, phases=[Phase.generate]
    )
    run_state_machine_as_test(Deliveries, settings=budget)
