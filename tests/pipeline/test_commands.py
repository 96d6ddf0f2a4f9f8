import json
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from mcweather.cli import app
from mcweather.config import load_config
from mcweather.core.times import now
from mcweather.errors import McweatherError
from mcweather.flags import Check
from mcweather.methods import grals
from mcweather.pipeline import evaluate
from mcweather.pipeline.starter import SOURCES


def call(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


@pytest.mark.parametrize("source", SOURCES)
def test_init_writes_a_short_config_that_loads_and_overwrites_nothing(tmp_path, source):
    call("init", tmp_path, "--source", source)
    assert list(load_config(tmp_path / "mcweather.toml").network().named_sources) == [source]
    assert len((tmp_path / "mcweather.toml").read_text().splitlines()) < 30
    with pytest.raises(McweatherError, match="already exists"):
        call("init", tmp_path)


def test_init_then_run(new_service, weather, tmp_path, monkeypatch):
    service = new_service()
    service.config.unlink()
    monkeypatch.chdir(service.folder)
    call("init", "--step-minutes", 60)
    with pytest.raises(McweatherError, match="no observations"):
        call("run")
    service.drop(weather(2).assign_coords(station=["[bold]a", "b", "c", "d", "e"]))
    (service.folder / "stations.csv").write_text("station,lat,lon\nb,50,4\n")
    output = call("run").stdout
    assert ["air_temperature", "237", "3", "0", "0", "100.0%"] in [line.split() for line in output.splitlines()]
    assert "[bold]a" in output


def test_status_goes_red_on_a_stale_feed_and_a_missed_run(new_service, weather):
    service = new_service()

    def alarms(as_of):
        result = call("status", "--config", service.config, "--json", "--as-of", as_of)
        report = json.loads(result.stdout)
        assert result.exit_code == (0 if report["ok"] else 1)
        return [alarm["kind"] for alarm in report["networks"][0]["alarms"]]

    assert alarms("2024-05-26") == ["stale_feed", "missed_run"]
    service.drop(weather(2))
    call("run", "--config", service.config, "--as-of", "2024-05-27T02:30")
    assert alarms("2024-05-27T12:00") == []
    assert alarms("2024-05-28T04:00") == ["stale_feed"]
    assert alarms("2024-05-28T12:00") == ["stale_feed", "missed_run"]
    assert "main: OK" in call("status", "--config", service.config, "--as-of", "2024-05-27T12:00").stdout


def test_overrides_refill_old_data_and_survive_later_runs(service, weather):
    def flagged():
        return service.query(
            "SELECT station, status, qc, count(*) FROM series WHERE qc >= 256 GROUP BY 1, 2, 3 ORDER BY 1"
        )

    data, config = weather(20), ("--config", service.config)
    data.air_temperature[30, 2] = 61
    service.drop(data)
    service.run()
    day = "--start", "2024-05-26", "--end", "2024-05-26"
    call("override", "exclude", "s01", "air_temperature", *day, "--reason", "Wasps [b]", "--author", "ops", *config)
    call(
        "override", "reinstate", "s02", "air_temperature", "--start", "2024-05-26T07:00", "--reason", "A fire", *config
    )
    service.run()
    assert [row[:2] + row[3:] for row in flagged()] == [("s01", "replaced", 24), ("s02", "observed", 1)]
    assert flagged()[1][2] & Check.RANGE
    before = flagged()
    call("backfill", *config)
    assert flagged() == before

    call("override", "revoke", 1, "--reason", "They were bees", *config)
    service.run()
    assert flagged() == before[1:]
    listed = call("override", "list", *config).stdout
    assert "Wasps [b]" in listed
    assert "They were bees" in listed


def test_one_failing_network_does_not_stop_the_next(new_service, weather):
    service = new_service()
    service.drop(weather(1))
    service.config.write_text('[networks.empty]\nsources = [{ path = "none" }]\n' + service.config.read_text())
    with pytest.raises(McweatherError, match='"empty"'):
        call("run", "--config", service.config)
    assert (service.folder / "report-main.html").exists()


def test_the_nights_adopt_a_tuning_only_if_it_won_and_only_until_the_config_changes(service, weather):
    def options_of_a_night():
        run = service.run().run
        return json.loads(service.query(f"SELECT settings FROM runs WHERE id = {run}")[0][0])["fill"]["options"]

    def tuning(rank, won):
        return SimpleNamespace(method="grals", options={"rank": rank}, won=won, test_ratio=0.9, message="")

    service.configure(method='"grals"')
    service.drop(weather(1))
    evaluate.record(service.network, tuning(2, won=False))
    assert options_of_a_night() == {}
    evaluate.record(service.network, tuning(3, won=True))
    evaluate.record(service.network, tuning(4, won=False))
    assert options_of_a_night() == {"grals": {"rank": 3}}
    service.configure(fill__options__grals__rank=5)
    assert options_of_a_night() == {"grals": {"rank": 5}}


def test_retune_searches_the_stored_observations(new_service, weather):
    service = new_service(
        method='"grals"', tuning="{ candidates = 2, train_weeks = 1, test_weeks = 1, test_masks = 1 }"
    )
    assert "no observations" in evaluate.retune(service.network, now())
    service.drop(weather(21))
    service.run()
    outcome = evaluate.retune(service.network, now())
    ((options, message),) = service.query("SELECT options, message FROM tunings")
    assert message == outcome
    assert json.loads(options).keys() <= grals.Options.model_fields.keys()
