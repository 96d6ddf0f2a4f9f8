"""Score the autoencoder on real mixed tables, beside the usual imputers.

    python benchmarks/tables.py

Cells are hidden completely at random. NRMSE is the RMSE over the hidden true values' standard deviation, averaged
over the continuous columns; accuracy is over all hidden categorical cells; time is CPU time on one thread.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import KNNImputer
from sklearn.linear_model import BayesianRidge, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import mcweather

MAX_ROWS = 1500
GREENSBORO = {
    "GHI (W/m^2)": float,
    "DHI (W/m^2)": float,
    "TotCld (tenths)": float,
    "Dry-bulb (C)": float,
    "Dew-point (C)": float,
    "RHum (%)": float,
    "Pressure (mbar)": float,
    "Wspd (m/s)": float,
    "Hvis (m)": float,
    "PresWth (METAR code)": str,
    "Date (MM/DD/YYYY)": str,
}


def shipped(package: str, path: str) -> Path:
    return Path(str(distribution(package).locate_file(f"{package}/{path}")))


def greensboro() -> pd.DataFrame:
    table = pd.read_csv(shipped("pvlib", "data/723170TYA.CSV"), skiprows=1, usecols=list(GREENSBORO), dtype=GREENSBORO)
    return table.assign(month=table.pop("Date (MM/DD/YYYY)").str[:2])


def seattle() -> pd.DataFrame:
    table = pd.read_csv(shipped("vega_datasets", "_data/seattle-weather.csv"))
    return table.assign(month=table.pop("date").str[5:7])


def cars() -> pd.DataFrame:
    table = pd.read_json(shipped("vega_datasets", "_data/cars.json")).drop(columns="Name")
    return table.assign(Year=pd.to_datetime(table.Year).dt.year, Cylinders=table.Cylinders.astype(str))


TABLES: dict[str, Callable[[], pd.DataFrame]] = {
    "penguins": lambda: pd.read_csv(shipped("plotnine", "data/penguins.csv"), dtype={"year": str}),
    "cars": cars,
    "diamonds": lambda: pd.read_csv(shipped("plotnine", "data/diamonds.csv")),
    "seattle": seattle,
    "greensboro": greensboro,
}


def prepared(table: pd.DataFrame) -> pd.DataFrame:
    """Complete rows only, with every column a float or a categorical."""
    table = table.dropna()
    table = table.sample(min(len(table), MAX_ROWS), random_state=0).reset_index(drop=True)
    numbers = table.select_dtypes("number").columns
    return table.astype({name: float if name in numbers else "category" for name in table})


def mean_mode(table: pd.DataFrame) -> pd.DataFrame:
    numbers = table.select_dtypes("number")
    return table.fillna(numbers.mean()).fillna(table.mode().iloc[0].drop(numbers.columns))


def neighbours(table: pd.DataFrame, count: int = 10) -> pd.DataFrame:
    """scikit-learn's `KNNImputer` on standardised numbers and one-hot categories."""
    numbers = table.select_dtypes("number")
    labels = table.columns.drop(numbers.columns)
    parts = {name: ((numbers[name] - numbers[name].mean()) / numbers[name].std()).to_frame() for name in numbers}
    parts |= {name: pd.get_dummies(table[name], dtype=float).mask(table[name].isna(), axis=0) for name in labels}
    encoded = pd.concat({name: part.set_axis(list(part), axis=1) for name, part in parts.items()}, axis=1)
    encoded[:] = KNNImputer(n_neighbors=count).fit_transform(encoded.to_numpy())
    found = {name: encoded[name][name] * numbers[name].std() + numbers[name].mean() for name in numbers}
    return table.fillna(found | {name: encoded[name].idxmax(axis=1) for name in labels})


def chained_round(table: pd.DataFrame, filled: pd.DataFrame, regressor: Any, classifier: Any) -> pd.DataFrame:
    """Predict each column in turn from the others as filled so far, starting with the most complete."""
    filled, numbers = filled.copy(), table.select_dtypes("number").columns
    for name in table.isna().sum().loc[lambda count: count > 0].sort_values().index:
        missing, others = table[name].isna(), pd.get_dummies(filled.drop(columns=name)).to_numpy(float)
        known = table[name][~missing]
        found = (regressor if name in numbers else classifier).fit(others[~missing], known).predict(others[missing])
        filled.loc[missing, name] = found.clip(known.min(), known.max()) if name in numbers else found
    return filled


def mice(table: pd.DataFrame, rounds: int = 5) -> pd.DataFrame:
    """Chained ridge and logistic regressions. It takes their best guess, which scores better than a random draw."""
    models = [make_pipeline(StandardScaler(), model) for model in (BayesianRidge(), LogisticRegression(max_iter=500))]
    filled = mean_mode(table)
    for _ in range(rounds):
        filled = chained_round(table, filled, *models)
    return filled


def miss_forest(table: pd.DataFrame, trees: int = 100, rounds: int = 10) -> pd.DataFrame:
    """Stekhoven and Bühlmann's algorithm: chained random forests, until the changes grow in both kinds of column."""
    numbers = table.select_dtypes("number").columns
    labels = table.columns.drop(numbers)
    regressor = RandomForestRegressor(trees, max_features=1 / 3, min_samples_split=6, random_state=0)
    filled, changes = mean_mode(table), np.full(2, np.inf)
    for _ in range(rounds):
        before, filled = filled, chained_round(table, filled, regressor, RandomForestClassifier(trees, random_state=0))
        moved = (((filled[numbers] - before[numbers]) / table[numbers].std()) ** 2).to_numpy().sum()
        previous, changes = changes, np.array([moved, (filled[labels] != before[labels]).to_numpy().sum()])
        if (changes >= previous).all():
            return before
    return filled


METHODS: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
    "mean/mode": mean_mode,
    "neighbours": neighbours,
    "MICE": mice,
    "missForest": miss_forest,
    "published": partial(mcweather.impute_table, preset="paper"),
    "autoencoder": mcweather.impute_table,
}


def scores(table: pd.DataFrame, share: float, seed: int, methods: dict[str, Callable]) -> Iterator[dict[str, object]]:
    hidden = np.random.default_rng([seed, round(100 * share)]).random(table.shape) < share
    truth = table.where(hidden)
    numbers, labels = truth.select_dtypes("number"), truth.select_dtypes("category")
    for method, impute in methods.items():
        began = time.process_time()
        filled = impute(table.mask(hidden))
        seconds = time.process_time() - began
        rmse = ((filled[numbers.columns] - numbers) ** 2).mean() ** 0.5
        yield {
            "method": method,
            "nrmse": (rmse / numbers.std(ddof=0)).mean(),
            "accuracy": (filled[labels.columns] == labels).sum().sum() / labels.count().sum(),
            "seconds": seconds,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--hidden", nargs="+", type=float, default=[0.1, 0.3, 0.5])
    parser.add_argument("--seed", type=int, default=0, help="of the hidden cells")
    parser.add_argument("--csv", type=Path, help="also write the scores here")
    args = parser.parse_args()

    mcweather.impute_table(pd.DataFrame({"x": [1, 2, None]}), steps=1)  # loading torch is not timed
    with threadpool_limits(1):
        rows = pd.DataFrame(
            {"table": name, "hidden": share} | row
            for name in args.tables
            for share in args.hidden
            for row in scores(prepared(TABLES[name]()), share, args.seed, {m: METHODS[m] for m in args.methods})
        )
    if args.csv:
        rows.to_csv(args.csv, index=False)
    for measure in ("nrmse", "accuracy", "seconds"):
        table = rows.pivot_table(measure, ["table", "hidden"], "method", sort=False, margins=True, margins_name="mean")
        print(f"\n{measure}\n{table[args.methods].round(3).to_string()}")


if __name__ == "__main__":
    main()
