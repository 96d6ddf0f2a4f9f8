import datetime as dt
import random
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcweather import impute_table
from mcweather.errors import ConfigError, InputError, MissingExtraError, SolverError

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")]


@pytest.fixture(scope="module", autouse=True)
def needs_torch(unavailable):
    if not find_spec("torch"):
        unavailable("torch is not installed")


@pytest.fixture(scope="module")
def truth():
    rng = np.random.default_rng(0)
    cause = rng.normal(size=500)
    return pd.DataFrame(
        {
            "cause": cause,
            "line": 1000 + 50 * cause + rng.normal(0, 5, 500),
            "bend": abs(cause) + rng.normal(0, 0.1, 500),
            "class": pd.cut(cause, [-9, -0.5, 0.5, 9], labels=["low", "middle", "high"]),
            "noise": rng.normal(size=500),
        }
    )


@pytest.fixture(scope="module")
def gappy(truth):
    return truth.mask(np.random.default_rng(1).random(truth.shape) < 0.2)


def nrmse(filled, gappy, truth):
    hidden = truth.where(gappy.isna()).select_dtypes("number")
    return ((filled[hidden.columns] - hidden) ** 2).mean() ** 0.5 / hidden.std()


def assert_only_gaps_changed(filled, frame):
    assert filled.index.equals(frame.index)
    assert filled.columns.equals(frame.columns)
    for at in range(frame.shape[1]):
        observed = frame.iloc[:, at].notna().to_numpy()
        pd.testing.assert_series_equal(filled.iloc[observed, at], frame.iloc[observed, at], check_exact=True)


def test_default_learns_relations_and_beats_the_published_form(gappy, truth):
    filled, published = impute_table(gappy), impute_table(gappy, preset="paper")
    ours, theirs = nrmse(filled, gappy, truth), nrmse(published, gappy, truth)
    assert (ours[["cause", "line", "bend"]] < 0.45).all()
    assert ours["noise"] < 1.05
    assert (filled["class"] == truth["class"])[gappy["class"].isna()].mean() > 0.85
    assert ours.mean() < theirs.mean() < 1


def test_published_layers_and_cost_are_the_papers():
    import torch

    from mcweather.methods.autoencoder.published import cost, initial_layers

    shapes = [tuple(weight.shape) for weight, _ in initial_layers(12, np.random.default_rng(0))]
    assert shapes == [(12, 6), (6, 3), (3, 6), (6, 12)]
    output, encoded = torch.tensor([[0.3, 0.8, 0.4, 0.9]]), torch.tensor([[0.5, 1, 0, 0]])
    found = cost(output.logit(), encoded, torch.tensor([[1, 1, 1, 0]]), torch.tensor([False, True, True, False]))
    assert float(found) == pytest.approx(0.2**2 - np.log(0.8) - np.log(0.6), rel=1e-5)


COLUMNS = {
    "float32": pd.Series([1.5, 2.5, None, 4], dtype="float32"),
    "Float64": pd.Series([1.5, 2.5, None, 4], dtype="Float64"),
    "UInt8": pd.Series([0, 255, None, 3], dtype="UInt8"),
    "huge integers": pd.Series([2**63 - 1, 2**63 - 2, None, 2**63 - 3], dtype="Int64"),
    "huge floats": pd.Series([1e308, -1e308, None, 0]),
    "infinite": pd.Series([np.inf, 2, None, 3]),
    "boolean": pd.Series([True, False, None, True], dtype="boolean"),
    "object booleans": pd.Series([True, False, None, True], dtype=object),
    "object numbers": pd.Series([1, 2.5, None, 7], dtype=object),
    "object mixture": pd.Series([1, "a", None, (2, 3)], dtype=object),
    "object text": pd.Series(["a", "b", None, "a"], dtype=object),
    "object dates": pd.Series([dt.date(2024, 1, 1), dt.date(2024, 1, 5), None, dt.date(2024, 1, 1)]),
    "str": pd.Series(["a", "", None, "NA"], dtype="str"),
    "string": pd.Series(["a", "b", None, "a"], dtype="string"),
    "ordered": pd.Series(["a", "b", None, "a"], dtype=pd.CategoricalDtype(["z", "b", "a"], ordered=True)),
    "numbered categories": pd.Series([10, 30, None, 10], dtype="category"),
    "arrow integers": pd.Series([1, 5, None, 9], dtype="int32[pyarrow]"),
    "arrow floats": pd.Series([1.5, 5, None, 9], dtype="float[pyarrow]"),
    "arrow times": pd.Series(
        [dt.datetime(2024, 1, d) if d else None for d in (1, 2, 0, 9)], dtype="timestamp[s][pyarrow]"
    ),
    "arrow dates": pd.Series([dt.date(2024, 1, d) if d else None for d in (1, 2, 0, 9)], dtype="date32[pyarrow]"),
    "sparse": pd.Series([1.5, 2, None, 4], dtype="Sparse[float]"),
    "dates": pd.Series(["2024-01-01", "2024-01-02", None, "2024-03-01"], dtype="datetime64[s]"),
    "zoned": pd.Series(["2024-01-01 10:00", "2024-07-02", None, "2024-03-01"], dtype="datetime64[ns, Europe/Brussels]"),
    "durations": pd.Series(pd.to_timedelta(["1h", "2h", None, "9h"])),
    "periods": pd.Series(["2024-01", "2024-02", None, "2024-02"], dtype="period[M]"),
    "constant": pd.Series([7.1, 7.1, None, 7.1]),
}


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_every_dtype_index_and_observed_cell_survives(preset):
    frame = pd.DataFrame(COLUMNS).set_axis(pd.Index(["d", "a", "a", None], name="row"))
    before = frame.copy()
    filled = impute_table(frame, preset=preset, steps=3)
    assert_only_gaps_changed(filled, frame)
    assert filled.columns[[column.hasnans for _, column in filled.items()]].empty
    assert filled["constant"].iloc[2] == 7.1
    assert 2 <= filled["infinite"].iloc[2] <= 3
    pd.testing.assert_frame_equal(frame, before)


@given(
    st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=4),
    st.lists(st.integers(0, 3), max_size=8),
    st.integers(0, 99),
)
def test_any_small_table_keeps_its_observations_and_loses_its_gaps(names, rows, seed):
    rng = np.random.default_rng(seed)
    columns = [COLUMNS[name].iloc[rng.permutation(rows).astype(int)].reset_index(drop=True) for name in names]
    frame = pd.concat(columns, axis=1).set_axis(names, axis=1)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        filled = impute_table(frame, steps=2)
    assert_only_gaps_changed(filled, frame)
    for (name, after), (_, before) in zip(filled.items(), frame.items(), strict=True):
        assert name == "infinite" or not after.hasnans or before.dropna().empty


def test_codes_and_dates_are_filled_with_their_like():
    days = pd.date_range("2024-03-01", periods=60, tz="Europe/Brussels")
    frame = pd.DataFrame({"flag": [0.0, 1.0] * 30, "code": [10.0, 70.0, 90.0] * 20, "day": days, "rank": range(60)})
    frame.loc[5::7, ["flag", "code", "day"]] = None
    filled = impute_table(frame, categorical=["code"], steps=100)
    assert set(filled.flag) == {0, 1}
    assert set(filled.code) == {10, 70, 90}
    assert (filled.day == filled.day.dt.normalize()).all()
    assert abs(filled.day - days).max() < pd.Timedelta(days=8)


def test_a_complete_date_column_tells_the_time_of_day():
    time = pd.date_range("2024-06-01", periods=480, freq="h")
    sun = pd.Series(np.maximum(-np.cos(2 * np.pi * time.hour / 24), 0))
    filled = impute_table(pd.DataFrame({"time": time, "sun": sun.mask(sun.index % 7 == 0)}), steps=150)
    assert abs(filled.sun - sun).max() < 0.15


def test_ids_lists_and_empty_columns_are_left_and_named():
    frame = pd.DataFrame(
        {"id": [f"n{n}" for n in range(30)], "list": [[1]] * 30, "empty": np.nan, "x": np.arange(30.0)}
    )
    frame.iloc[3] = None
    with pytest.warns(UserWarning, match=r"\['id', 'list', 'empty'\]"):
        filled = impute_table(frame, steps=2)
    pd.testing.assert_frame_equal(filled.drop(columns="x"), frame.drop(columns="x"))
    assert filled.x.notna().all()


def test_rare_labels_are_kept():
    frame = pd.DataFrame({"town": [f"t{n % 150}" for n in range(450)] + [None], "x": range(451)})
    filled = impute_table(frame, steps=2)
    assert_only_gaps_changed(filled, frame)
    assert filled.town.iloc[-1] in set(frame.town.dropna())


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_seed_alone_decides_and_the_callers_state_is_left_alone(gappy, preset):
    import torch

    def run(seed=0):
        return impute_table(gappy, preset=preset, steps=20, seed=seed)

    def state():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    first, threads, before = run(), torch.get_num_threads(), state()
    torch.set_num_threads(3)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            again = run()
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(threads)
        torch.set_default_dtype(torch.float32)
    assert state() == before
    with ThreadPoolExecutor(2) as pool:
        threaded, other = pool.map(run, [0, 1])
    assert first.equals(again)
    assert first.equals(threaded)
    assert not first.equals(other)


@pytest.mark.parametrize(
    ("frame", "options", "error", "message"),
    [
        (np.ones((3, 3)), {}, InputError, "takes a pandas DataFrame"),
        (pd.DataFrame({"a": [1]}), {"categorical": "bb"}, InputError, r"names \['bb'\]"),
        (pd.DataFrame(np.ones((1, 2001))), {}, InputError, "limit is 2,000"),
        (pd.DataFrame({"a": [1]}), {"epochs": 3}, ConfigError, '"epochs"'),
        (pd.DataFrame(COLUMNS), {"learning_rate": 1e30, "steps": 9}, SolverError, "lower learning_rate"),
    ],
)
def test_bad_input_is_refused_with_a_way_out(frame, options, error, message):
    with pytest.raises(error, match=message):
        impute_table(frame, **options)


def test_without_torch_the_error_says_how_to_get_it(gappy, truth, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert impute_table(truth).equals(truth)
    with pytest.raises(MissingExtraError, match=r'pip install "\.\[autoencoder\]"'):
        impute_table(gappy)
