import pytest

from mcweather.core.faults import Fault, Kind, to_attributes
from mcweather.report import findings
from mcweather.report.appearance import variables_of

WELL = "." * 72


def visits_in(result):
    return findings.find_visits(result, variables_of(result, None), step_hours=1)


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("f" * 7, [("Silent", 7, True)]),
        ("f" * 5, []),
        ("f" * 30 + "...", [("Often absent", 30, False)]),
        ("ff.." * 6, [("Often absent", 12, True)]),
        ("z" * 20 + ".", [("Frozen", 20, True)]),
        ("z" * 20 + "." * 30, [("Frozen", 20, False)]),
        ("9.", []),
        ("9" * 8, [("Impossible values", 8, True)]),
        ("x" * 8, []),
        ("?" * 6, [("Suspect values", 6, True)]),
        ("-" * 72, []),
        ("f" * 10 + "o" * 10, []),
    ],
)
def test_a_stations_trouble_is_named(spelled, word, expected):
    visits = visits_in(spelled(air_temperature=[WELL, WELL, word.rjust(72, ".")]))
    assert [(visit.problem, visit.hours, visit.current) for visit in visits] == expected
    assert all(visit.column == 2 for visit in visits)


def test_a_sensor_fault_is_a_visit_in_words(spelled):
    result = spelled(air_temperature=[WELL] * 3)
    start, end = result.indexes["time"][[24, -1]]
    result.attrs |= to_attributes([Fault(result["station"].item(1), "air_temperature", Kind.OFFSET, start, end, 2)])
    (visit,) = visits_in(result)
    assert (visit.column, visit.problem, visit.hours, visit.current) == (1, "Faulty", 48, True)
    assert visit.when.startswith("reads 2.0")


@pytest.mark.parametrize("letter", "mz")
def test_no_station_is_blamed_for_the_whole_network(spelled, letter):
    assert visits_in(spelled(air_temperature=["." * 40 + letter * 32] * 3)) == []


def test_a_silent_station_is_one_visit(spelled):
    silent = "." * 60 + "f" * 12
    result = spelled(air_temperature=[WELL, silent], wind_speed=[WELL, silent], air_pressure=[WELL, "-" * 72])
    (visit,) = visits_in(result)
    assert (visit.everything, visit.when) == (True, "since 3 Jun 12:00")


@pytest.mark.parametrize(
    ("word", "alarms", "level"),
    [("f.--", [], "fine"), ("f.mm", [], "warning"), ("....", ["The feed is stale."], "alarm"), ("----", [], "warning")],
)
def test_verdict(spelled, word, alarms, level):
    result = spelled(air_temperature=[word])
    tallies = [findings.tally(result, variable) for variable in variables_of(result, None).values()]
    assert findings.judge(tallies, alarms, nightly=True).level == level


@pytest.mark.parametrize(
    ("share", "text"), [(0, "0%"), (1e-6, "<0.1%"), (0.1234, "12.3%"), (0.99999, "99.9%"), (1, "100%")]
)
def test_rounding_hides_no_gap(share, text):
    assert findings.percent(share) == text
