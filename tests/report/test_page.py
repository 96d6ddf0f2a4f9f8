"""The report in a real browser. The `visit` fixture fails a test on any console error or request."""

import numpy as np
import pandas as pd
import pytest

from mcweather.core.scores import COUNTS, SUMS
from mcweather.filling.api import fill
from mcweather.filling.settings import FillSettings
from mcweather.report import payload
from mcweather.report.html import write_report
from mcweather.simulation.network import simulate
from mcweather.variables import VARIABLES, Variable

MARKUP = ["<script>", "</script><script>alert(1)</script>", "<b>&amp;%{x}", '<a href="#">a</a>']


@pytest.fixture
def report(visit, tmp_path):
    def open_report(result, browsing=None, **options):
        write_report(tmp_path / "report.html", result, **options)
        return visit(tmp_path / "report.html", **browsing or {})

    return open_report


def trace(page, name, chart="series"):
    return page.evaluate(f"name => document.getElementById('{chart}').data.find(each => each.name === name)", name)


def settle(page):
    page.wait_for_selector("#explorer[aria-busy=false]")


def click_at(page, chart, x, y):
    """Click a chart where its axes read x and y."""
    page.locator(f"#{chart}").scroll_into_view_if_needed()
    left, top = page.locator(f"#{chart}").evaluate(
        """(chart, [x, y]) => {
            const box = chart.querySelector(".nsewdrag").getBoundingClientRect(), axes = chart._fullLayout;
            return [box.left + axes.xaxis.d2p(x), box.top + axes.yaxis.d2p(y)];
        }""",
        [x, y],
    )
    page.mouse.click(left, top, delay=50)


def test_each_way_of_choosing_a_station_changes_the_plot(spelled, report):
    result = spelled(air_temperature=[".f" + "." * 10, "." * 12, "." * 5 + "f" * 7, "." * 12])
    page = report(result)
    choices = {
        1: lambda: page.select_option("#station", "s01"),
        2: lambda: page.click("#attention .link"),
        0: lambda: click_at(page, "availability", "2024-06-01 06:00", 0),
        3: lambda: click_at(page, "map", float(result.lon[3]), float(result.lat[3])),
    }
    for station, choose in choices.items():
        choose()
        settle(page)
        assert page.inner_text("#series-title") == f"s0{station}: Air temperature"
        assert trace(page, "Observed")["y"][0] == 10 * station


def test_series_sets_estimates_apart_and_breaks_at_a_gap(spelled, report):
    page = report(spelled(air_temperature=["..9..mm..."]))
    observed = trace(page, "Observed")
    assert observed["x"][0] == "2024-06-01 00:00:00"
    assert observed["y"] == [0, 0.1, None, 0.3, 0.4, None, None, 0.7, 0.8, 0.9]
    assert trace(page, "Estimated")["y"] == [0.1, 0.2, 0.3, None]
    assert max(filter(None, trace(page, "90% band")["y"])) == pytest.approx(0.2 + 1.645 * 0.2)
    assert page.locator("#series .scatterlayer .js-line").count() == 3 + 1
    assert page.evaluate("series.layout.yaxis.range[1]") < 2
    assert page.evaluate("series.data.at(-1).text[2]").split("<br>") == [
        "<b>0.2 °C</b> estimated by grals",
        "Standard error 0.2 °C",
        "Rejected reading 999 °C",
        "Flags: range",
    ]
    assert page.evaluate("availability.data[0].z") == [[0, 0, 2, 0, 0, 3, 3, 0, 0, 0]]


def test_series_and_picture_zoom_together(spelled, report):
    page = report(spelled(air_temperature=["." * 100]))
    ranges = "[series, availability].map(chart => chart.layout.xaxis.range)"
    whole, _ = page.evaluate(ranges)
    page.locator("#series").scroll_into_view_if_needed()
    box = page.locator("#series .nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 0.25 * box["width"], box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.5 * box["width"], box["y"] + 100, steps=3)
    page.mouse.up()
    page.wait_for_selector("#availability .xtick:has-text('06:00')")
    settle(page)
    zoomed, followed = page.evaluate(ranges)
    assert zoomed == followed
    assert [time[:13] for time in zoomed] == ["2024-06-02 00", "2024-06-03 01"]
    for button, period in {"All": whole, "Day": ["2024-06-04 03:30:00", whole[1]]}.items():
        page.get_by_role("button", name=button, exact=True).click()
        settle(page)
        assert page.evaluate(ranges) == [period, period]


def test_users_text_stays_text(spelled, report):
    own = Variable(name="sky", long_name=MARKUP[1], kind="categorical", aggregation="mode", categories=MARKUP)
    page = report(
        spelled(sky=["." + "f" * 8, *["." * 9] * 3]).assign_coords(station=MARKUP),
        settings=FillSettings(variables=(own,)),
        title=MARKUP[1],
        alarms=MARKUP,
        notes=MARKUP,
        credit=MARKUP[1],
        provenance={MARKUP[1]: MARKUP[2]},
    )
    assert page.locator("#station option").all_text_contents() == MARKUP
    assert page.locator(".cause").all_text_contents() == MARKUP
    assert page.inner_text("#attention .link") == "<script>"
    assert page.inner_text("#series-title") == f"<script>: {MARKUP[1]}"
    assert sorted(page.locator("#series .ytick").all_text_contents()) == sorted(MARKUP)
    assert {MARKUP[0], *MARKUP[2:]} < set(page.locator("#availability .ytick").all_text_contents())
    click_at(page, "availability", "2024-06-01 04:00", 2)
    settle(page)
    assert page.locator("main script, main b, main svg a").count() == 0


def test_thinned_series_keeps_its_gaps_and_true_times(spelled, report, monkeypatch):
    monkeypatch.setattr(payload, "MOST_VALUES", 4)
    page = report(spelled(air_temperature=[".....m....f"]))
    assert trace(page, "Observed")["y"] == [0, None, 0.6, None]
    assert [time[11:13] for time in trace(page, "Observed")["x"]] == ["00", "05", "06", "10"]
    assert "One value in 3 is drawn" in page.inner_text("#series-card")


def test_scores_stand_beside_the_baselines(spelled, report):
    rows = [
        dict.fromkeys(COUNTS + SUMS, 0)
        | {"variable": "air_temperature", "method": method, "night": night, "gap": "2-12 h"}
        | {"hidden": 10, "filled": 10, "sum_squared_error": 10 * rmse**2, "with_error": 10, "inside_90": 9}
        for night in pd.date_range("2024-06-01", periods=2).date
        for method, rmse in {"auto": 0.25, "idw": 0.5, "linear": 2}.items()
    ]
    page = report(spelled(air_temperature=["..f"], wind_speed=["..f"]), scores=pd.DataFrame(rows))
    assert page.inner_text("#score-summary") == (
        "Air temperature, over 2 nights: 0.25 °C by auto, 0.5 °C by inverse distance, 2 °C by interpolation."
        " The 90% band held 90% of the hidden values."
    )
    assert trace(page, "Inverse distance", "by-night")["y"] == [0.5, 0.5]
    assert trace(page, "Interpolation", "by-gap")["x"] == ["2-12 h"]
    page.select_option("#variable", "wind_speed")
    settle(page)
    assert page.inner_text("#score-summary") == "Wind speed has no holdout scores yet."


def test_one_value_without_coordinates(spelled, report):
    page = report(spelled(air_temperature=["."]).reset_coords(drop=True))
    assert page.inner_text("#unmapped") == "1 station without coordinates not shown."
    assert page.locator("#series .point").count() == 1


def test_every_variable_of_a_real_fill_is_drawn_on_a_phone(report):
    result = fill(simulate(10, 2, variables=list(VARIABLES)).observed, method="idw")
    page = report(result, {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True})
    station = result.isel(station=page.evaluate("station.selectedIndex"))
    for name in VARIABLES:
        page.select_option("#variable", name)
        settle(page)
        drawn = np.array(trace(page, "Observed")["y"], float) if station[name].count() else np.empty(0)
        assert drawn[np.isfinite(drawn)] == pytest.approx(station[name].values[station[f"{name}_status"] == 0])
    assert page.evaluate("document.documentElement.scrollWidth") == 360
