"""A sensor's fault, from the night that finds it to every output."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from typer.testing import CliRunner

import mcweather
from mcweather.cli import app
from mcweather.flags import Check
from mcweather.simulation.network import simulate

P = "air_pressure"
ONSET = 24 * 30

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def truth():
    data = simulate(10, 75, step_minutes=60, start="2024-02-02", variables=[P], seed=3).truth
    return data.drop_vars("name").astype(float).round(1)


def command(service, *arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--config", str(service.config)]).output


def test_a_fault_is_found_kept_as_one_record_and_stood_in_for(service, truth, tmp_path):
    data = truth.copy(deep=True)
    data[P][ONSET:, 0] -= 3
    service.configure(method='"grals"', fill__history_days=20)
    service.drop(data)
    for day in (29, 33, 45, 60, 75):
        summary = service.run(pd.Timestamp("2024-02-02") + pd.Timedelta(days=day))
        assert len(summary.faults) == (day > 30)

    ((station, kind, start, end, size, words),) = service.query(
        "SELECT station, kind, start_time, end_time, size, description FROM sensor_faults"
    )
    assert (station, kind, end) == ("S001", "offset", data.indexes["time"][-1])
    assert abs(start - data.indexes["time"][ONSET]) <= pd.Timedelta(hours=3)
    assert size == pytest.approx(-3, abs=0.3)
    assert words.endswith(f"hPa low since {start.day} March")
    assert words in command(service, "faults")
    for shown in (command(service, "status"), service.network.report.read_text()):
        assert words.split(" since")[0] in shown
        assert f"since {start.day} Mar {start:%H:%M}" in shown
    # It began too long ago to show in the weeks before this reading.
    (failure,) = json.loads(command(service, "explain", "S001", P, end.isoformat(), "--json"))["checks"]
    assert failure["fault"] == f"The sensor {words}"
    assert (failure["grounds"][0]["figure"], failure["grounds"][0]["threshold"]) == pytest.approx((3, 0.5), abs=0.3)
    assert [row["kind"] for row in json.loads(command(service, "faults", "--json"))] == ["offset"]
    assert "no sensor faults" in command(service, "faults", "--end", "2024-02-28")

    command(service, "export", "-o", tmp_path / "all.nc")
    command(service, "export", "-o", tmp_path / "all.csv", "--station", "S001")
    exported, month = xr.load_dataset(tmp_path / "all.nc"), slice(ONSET + 3, ONSET + 24 * 29)
    assert mcweather.sensor_faults(exported)["description"].tolist() == [words]
    np.testing.assert_array_equal(exported[P], data[P])
    assert (exported[f"{P}_qc"][ONSET + 3 :, 0] == Check.NEIGHBOURS).all()
    estimates = exported[f"{P}_estimate"].values[:, 0]
    assert np.abs(estimates[month] - truth[P].values[month, 0]).mean() < 0.7
    np.testing.assert_allclose(pd.read_csv(tmp_path / "all.csv")["estimate"], estimates)
    listed = service.query("SELECT estimate FROM suspect_values WHERE estimate IS NOT NULL ORDER BY time")
    assert [estimate for (estimate,) in listed] == estimates[np.isfinite(estimates)].tolist()
    assert service.query("SELECT count(method), count(standard_error), count(run_id) FROM series") == [(0, 0, 0)]

    command(
        service, "override", "reinstate", "S001", "--start", "2024-03-01", "--end", "2024-05-01", "--reason", "Moved"
    )
    assert service.run().faults == []
    assert service.query("SELECT * FROM sensor_faults") == service.query("SELECT * FROM suspect_values") == []


@pytest.mark.parametrize("way", ["withdrawn", "corrected"])
def test_a_fault_goes_with_the_readings_that_showed_it(new_service, truth, way):
    service, wrong = new_service(), truth.isel(time=slice(ONSET, None), station=[0])
    service.drop(truth)
    service.drop(wrong + 4, "wrong.csv")
    assert len(service.run().faults) == 1
    if way == "withdrawn":
        command(service, "withdraw", "wrong.csv", "--reason", "Sea-level pressure")
    else:
        service.drop(wrong, "wrong.csv")
    service.run()
    assert service.query("SELECT * FROM sensor_faults") == service.query("SELECT * FROM suspect_values") == []
