import numpy as np
import pandas as pd
import pytest

from mcweather.errors import InputError
from mcweather.sources.settings import Declarations
from mcweather.sources.stations import read_stations, station_table

CLEAN = "station,name,lat,lon,altitude\n00489,Großer Arber,49.113,13.134,1436\nNA,St Nazaire,47.25,-2.5,3\n"
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def stations(write):
    return lambda text, **declared: read_stations(write(text, "stations.csv"), Declarations(**declared))


def test_the_clean_list(stations):
    table = stations(CLEAN)
    assert table.columns.tolist() == ["station", "lat", "lon", "altitude", "start", "end", "name"]
    assert table.iloc[0, :4].tolist() == ["00489", 49.113, 13.134, 1436]
    assert table["station"][1] == "NA"
    assert table[["start", "end"]].isna().all(axis=None)


@pytest.mark.parametrize(
    "text",
    [
        SEMICOLONS.replace(".", ","),
        SEMICOLONS.replace("1436", "1.436"),
        SEMICOLONS.replace("1436", "1,436"),
        CLEAN.encode("cp1252"),
        CLEAN.encode("utf-8-sig").replace(b"\n", b"\r\n"),
        "Our stations, 2024\n\n" + CLEAN + ",,,,\n\nTotal,,,,1439\n",
        CLEAN.replace("altitude\n", "altitude\n,,deg,deg,m\n"),
        CLEAN.replace("station,name,lat,lon,altitude", "Station ID,Station name,LATITUDE,Longitude (°E),Elevation [m]"),
        CLEAN.replace("station,", "Messstelle,"),
        CLEAN.replace("47.25,-2.5,3", "47°15'N,2.5 W,3 m"),
        CLEAN + CLEAN.splitlines()[1],
    ],
)
def test_a_variant_gives_the_clean_list(stations, text):
    pd.testing.assert_frame_equal(stations(text), stations(CLEAN))


def test_stations_without_coordinates_stay(stations):
    table = stations("station,lat,lon,altitude\nabc,,,\nxyz,NA,NA,NA\nb,50,4,-999\n")
    assert table["station"].tolist() == ["abc", "b", "xyz"]
    np.testing.assert_equal(table["lat"].to_numpy(), [np.nan, 50, np.nan])
    assert table["altitude"].isna().all()


def test_further_columns_keep_their_values(stations):
    row = stations("station,lat,lon,altitude (ft),wigos,sensor height,wmo\na,50,4,100,0-20000-0-1,1.5,06447\n").iloc[0]
    assert row[["altitude", "wigos", "sensor height", "wmo"]].tolist() == [30.48, "0-20000-0-1", 1.5, "06447"]


@pytest.mark.parametrize("end", ["", "2020-05-31", "2020-06-01", "2020-06-01T00:00"])
def test_a_move_gives_two_periods_that_meet(stations, end):
    table = stations(f"station,lat,lon,altitude,start,end\na,50.2,4,400,2020-06-01,9999-12-31\na,50,4,100,,{end}\n")
    assert table["altitude"].tolist() == [100, 400]
    assert table["end"][0] == table["start"][1] == pd.Timestamp("2020-06-01")
    assert pd.isna(table["end"][1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("station,lat,lon\na,50,4\na,51,4\n", 'lines 2 and 3: station "a" is at two sites at once'),
        ("station,lat,lon,start,end\na,50,4,2020-01-01,2022-01-01\na,51,4,2021-01-01,\n", "two sites at once"),
        ("station,lat,lon,start,end\na,50,4,2022-01-01,2020-01-01\n", "line 2: the end is not after the start"),
        ("station,lat,lon,start\na,50,4,01/02/2020\n", "day and month are ambiguous"),
        ("station,lat,lon,start\na,50,4,spring\n", '"spring" in column "start" is not a date'),
        ("station,lat,lon\na,5541.3,4\n", "line 2: lat 5541.3 is outside -90 to 90"),
        ("station,lat,lon\nb,1,2\n,50,4\n", "line 3: .* is empty"),
        ("station,x,y\na,4.5,50.5\n", "no latitude and longitude"),
        ("station,lat,lon,altitude\na,50,4,1.436\n", "could be thousands or have decimals"),
        ("station,lat,lon\n", "lists no stations"),
    ],
)
def test_a_bad_list_is_refused(stations, text, message):
    with pytest.raises(InputError, match=message):
        stations(text)


def test_declared_columns(stations):
    table = stations("x,y,nr\n4.5,50.5,7\n", station_columns={"lon": "x", "lat": "y", "station": "nr"}, id_padding=3)
    assert table.iloc[0, :3].tolist() == ["007", 50.5, 4.5]


def test_an_unknown_id_names_its_near_match_until_declared(read, write, table):
    listing = write(CLEAN, "stations.csv")
    found = read(table([1], station="489") + "2024-06-01 00:10,NA,2\n", stations=listing)
    assert found.data.station.values.tolist() == ["489", "NA"]
    assert 'If "489" is "00489", declare id_padding = 5' in found.notes[0]
    with pytest.raises(InputError, match=r'No station of the data is in the station list.*aliases\.na = "NA"'):
        read(table([1], station="na"), stations=listing)
    for declared in ({"id_padding": 5}, {"aliases": {"489": "00489"}}):
        found = read(table([1], station="489"), stations=listing, **declared)
        assert (found.data.station.item(), found.data.altitude.item(), found.notes) == ("00489", 1436, [])


def test_a_pandas_table():
    opened = pd.to_datetime(["2020-01-01", None], utc=True)
    frame = pd.DataFrame(
        {"id": [7, 8], "latitude": [50.125, None], "longitude": [4.0, 5.0], "height": 1.125, "start": opened}
    )
    table = station_table(frame)
    assert table.iloc[0, :5].tolist() == ["7", 50.125, 4, 1.125, pd.Timestamp("2020-01-01")]
