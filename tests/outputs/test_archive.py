import json
import os
import shutil
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from mcweather.errors import StoreError
from mcweather.outputs.archive import months_between, publish_month
from mcweather.outputs.manifest import changes_since, read_manifest, verify
from mcweather.outputs.provenance import Provenance
from tests.archives import current_files, provisional_months

ALPS = Provenance(network="alps")

pytestmark = pytest.mark.slow


@pytest.fixture
def june(result):
    values = np.arange(3 * 800.0).reshape(-1, 3) / 100
    return result(start="2024-05-31", step="1h", air_temperature=values, filled=np.arange(800) % 9 == 0)


@pytest.fixture
def corrected(june):
    data = june.copy(deep=True)
    data.air_temperature.loc["2024-06-10 12:00", "s01"] = -5
    return data


@pytest.fixture
def publish(reader, tmp_path):
    def call(data, final, folder=tmp_path, provenance=ALPS, **clip):
        return publish_month(folder, "2024-06", reader(data), provenance, final=final, **clip)

    return call


def contents(folder):
    return {str(x.relative_to(folder)): x.read_bytes() for x in folder.rglob("*") if x.is_file() and x.name != ".lock"}


def test_a_month_runs_from_after_midnight_to_midnight(june, publish, tmp_path, small_parts):
    back = xr.load_dataset(tmp_path / publish(june, final=True).path)
    np.testing.assert_array_equal(back.air_temperature, june.air_temperature.loc["2024-06-01 01:00":"2024-07-01 00:00"])
    months = months_between(datetime(2024, 6, 1), datetime(2024, 7, 1), pd.Timedelta(hours=1))
    assert months == [pd.Period("2024-05"), pd.Period("2024-06")]


def test_a_month_is_provisional_then_final(june, publish, tmp_path):
    publish(june, final=False, last=datetime(2024, 6, 10))
    grown = publish(june, final=False, last=datetime(2024, 6, 11))
    assert (grown.path, grown.changes["air_temperature"].values) == ("2024/alps_2024-06_provisional-2.nc", 72)
    assert provisional_months(tmp_path) == [pd.Period("2024-06")]
    assert publish(june, final=True, last=datetime(2024, 6, 11)).summary == "now final"
    assert set(contents(tmp_path)) == {"manifest.json", "2024/alps_2024-06_v1.nc"}
    assert xr.load_dataset(*current_files(tmp_path)).archive_state == "final"
    assert provisional_months(tmp_path) == []


@pytest.mark.parametrize("final", [False, True])
def test_the_same_content_leaves_every_byte_alone(june, publish, tmp_path, final):
    publish(june, final)
    before = contents(tmp_path)
    assert publish(june.assign(air_temperature_run=june.air_temperature_run * 2), final=False) is None
    assert contents(tmp_path) == before


def test_a_changed_final_month_gets_a_version_and_keeps_the_old_one(june, corrected, publish, tmp_path, small_parts):
    old = (tmp_path / publish(june, final=True).path).read_bytes()
    moment = datetime.now(UTC)
    entry = publish(corrected, final=False)
    assert (entry.state, entry.path) == ("final", "2024/alps_2024-06_v2.nc")
    assert contents(tmp_path)["superseded/alps_2024-06_v1.nc"] == old
    change = entry.changes["air_temperature"]
    assert (change.values, change.stations, change.first) == (1, ["s01"], datetime(2024, 6, 10, 12, tzinfo=UTC))
    assert changes_since(tmp_path, moment) == [entry]
    assert verify(tmp_path) == []


def test_flags_stations_and_credit_are_content_too(june, publish):
    publish(june, final=True)
    june.air_temperature_qc[100, 0] = 4
    assert publish(june, final=True).changes["air_temperature"].values == 1
    assert publish(june.isel(station=[0, 2]), final=True).changes["air_temperature"].stations == ["s01"]
    publish(june, final=True)
    assert publish(june, True, provenance=replace(ALPS, credit="Us")).summary == "stations or description changed"


@pytest.mark.parametrize("was_final", [False, True])
def test_a_kill_at_any_point_leaves_a_true_manifest_and_the_next_run_completes(
    june, corrected, publish, tmp_path, was_final
):
    def outcome(folder):
        entries = [x.model_dump(exclude={"published", "sha256", "size"}) for x in read_manifest(folder).files]
        return set(contents(folder)), entries, xr.load_dataset(*current_files(folder)).air_temperature.values.tolist()

    publish(june, was_final, tmp_path / "start")
    undisturbed = shutil.copytree(tmp_path / "start", tmp_path / "undisturbed")
    publish(corrected, True, undisturbed)
    for point in count():
        folder = shutil.copytree(tmp_path / "start", tmp_path / str(point))
        if not killed_at(point, lambda folder=folder: publish(corrected, True, folder)):
            break
        assert verify(folder) == []
        assert all(xr.load_dataset(path).sizes["time"] == 720 for path in folder.rglob("*.nc"))
        publish(corrected, True, folder)
        assert verify(folder) == []
        assert outcome(folder) == outcome(undisturbed)
    assert point > 8


def killed_at(point, action):
    """Run `action` in a process that dies, with no clean-up, just before its `point`th flush, rename or removal."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    calls = count()

    def fatal(function):
        return lambda *args, **options: os._exit(9) if next(calls) == point else function(*args, **options)

    os.fsync, Path.replace, Path.unlink = fatal(os.fsync), fatal(Path.replace), fatal(Path.unlink)
    try:
        action()
    finally:
        os._exit(0)


def test_a_lost_manifest_is_rebuilt_and_no_file_is_overwritten(june, corrected, publish, tmp_path):
    publish(june, final=True)
    publish(corrected, final=True)
    (tmp_path / "manifest.json").unlink()
    before = contents(tmp_path)
    assert publish(corrected, final=True) is None
    assert before.items() < contents(tmp_path).items()
    assert [entry.path for entry in read_manifest(tmp_path).files] == sorted(before, reverse=True)


def test_an_altered_file_is_found_and_replaced(june, publish, tmp_path):
    (tmp_path / publish(june, final=True).path).write_text("oops")
    assert "does not match its checksum" in verify(tmp_path)[0]
    assert publish(june, final=True).version == 2


@pytest.mark.parametrize(
    ("text", "message"), [(json.dumps({"format": 3}), "newer"), ("{", "damaged"), ("[]", "damaged")]
)
def test_an_unreadable_manifest_is_refused(june, publish, tmp_path, text, message):
    (tmp_path / "manifest.json").write_text(text)
    with pytest.raises(StoreError, match=message):
        publish(june, final=True)


def test_two_networks_cannot_share_a_folder(june, publish):
    publish(june, final=True)
    with pytest.raises(StoreError, match="its own folder"):
        publish(june, final=True, provenance=Provenance(network="coast"))


def test_an_unwritable_archive_is_a_plain_error(june, publish, tmp_path):
    (tmp_path / "2024").write_text("in the way")
    with pytest.raises(StoreError, match="cannot be written"):
        publish(june, final=True)
