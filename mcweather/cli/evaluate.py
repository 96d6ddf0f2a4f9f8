"""`evaluate` and `tune`: compare the methods on a network's own data, and search their options."""

import json
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mcweather.cli.declarations import as_options, with_declarations
from mcweather.cli.display import progress_bar, say, show_table
from mcweather.cli.options import DEFAULT_CONFIG, ConfigOption, NetworkOption, split_commas
from mcweather.config import load_config
from mcweather.core.times import parse_period
from mcweather.errors import InputError
from mcweather.evaluation.settings import Budget
from mcweather.sources.settings import Declarations

if TYPE_CHECKING:
    import pandas as pd

    from mcweather.evaluation.tuning import Tuning
    from mcweather.pipeline.evaluate import Study


app = typer.Typer()

Observations = Annotated[list[Path] | None, typer.Argument(help="Files or folders. With none, the store is read.")]
Stations = Annotated[Path | None, typer.Option(help="The station list of the files.")]
Variables = Annotated[list[str] | None, typer.Option(help="Score only these. Repeat it, or use commas.")]
Scenarios = Annotated[list[str] | None, typer.Option(help="block, spread, tail, real or mixed; repeat or use commas.")]
Start = Annotated[str | None, typer.Option(help="The first time or day to use, history included (UTC).")]
End = Annotated[str | None, typer.Option(help="The last time or day to use (UTC).")]
StepMinutes = Annotated[int | None, typer.Option(help="The step to bring files to. By default, their own.")]
Seed = Annotated[int, typer.Option(min=0, help="Another seed hides other values.")]
DEFAULT = Budget()
SHOWN_CANDIDATES = 5
HEADINGS = {"filled_share": "filled", "coverage": "cover", "seconds": "CPU s"}


def _count(help: str) -> Any:
    return typer.Option(min=1, max=10_000, help=help)


@app.command()
@with_declarations
def evaluate(
    context: typer.Context,
    observations: Observations = None,
    stations: Stations = None,
    config: ConfigOption = DEFAULT_CONFIG,
    network: NetworkOption = None,
    method: Annotated[
        list[str] | None, typer.Option(help="A method, as grals, grals:paper_block or grals:rank=10. Repeat it.")
    ] = None,
    ablation: Annotated[bool, typer.Option("--ablation", help="Compare the paper's six cases of GRALS.")] = False,
    variables: Variables = None,
    scenario: Scenarios = None,
    weeks: Annotated[int, _count("How many of the latest weeks to score on.")] = 2,
    masks: Annotated[int, _count("Draws of holdouts per week and scenario.")] = 1,
    start: Start = None,
    end: End = None,
    step_minutes: StepMinutes = None,
    seed: Seed = 0,
    csv: Annotated[Path | None, typer.Option(help="Also write the figures to this file.")] = None,
    *,
    declared: Declarations,
) -> None:
    """Compare methods on observations that are hidden from them."""
    from mcweather.pipeline.evaluate import compare

    with progress_bar() as progress:
        found = compare(
            _study(context, declared), method or [], csv, progress, weeks=weeks, masks=masks, ablation=ablation
        )
    say(f"Scored from {found.period}.")
    for name, overall in found.overall.groupby("variable"):
        variable = found.variables[name]
        _show(
            f"{name} ({variable.units})",
            overall.drop(columns="variable").dropna(axis=1, how="all").rename(columns=HEADINGS),
        )
        measure = "accuracy" if variable.kind == "categorical" else "rmse"
        by_gap = found.by_gap[found.by_gap["variable"] == name].pivot(index="method", columns="gap", values=measure)
        _show(f"{name}: {measure} by gap length", by_gap.reset_index())
    for note in found.notes:
        say(f"Note: {as_options(note)}")
    if csv:
        say(f"Wrote {csv}")


@app.command()
@with_declarations
def tune(
    context: typer.Context,
    observations: Observations = None,
    stations: Stations = None,
    config: ConfigOption = DEFAULT_CONFIG,
    network: NetworkOption = None,
    method: Annotated[str | None, typer.Option(help="By default the network's, or auto for files.")] = None,
    paper: Annotated[bool, typer.Option("--paper", help="Tune every method, for the paper's three tables.")] = False,
    adopt: Annotated[bool, typer.Option("--adopt", help="Let the nights use the result, if it wins.")] = False,
    variables: Variables = None,
    scenario: Scenarios = None,
    candidates: Annotated[int, _count("Sets of options to try.")] = DEFAULT.candidates,
    train_weeks: Annotated[int, _count("Weeks on which to choose.")] = DEFAULT.train_weeks,
    train_masks: Annotated[int, _count("Draws of holdouts per training week.")] = DEFAULT.train_masks,
    test_weeks: Annotated[int, _count("Later weeks on which to test the choice.")] = DEFAULT.test_weeks,
    test_masks: Annotated[int, _count("Draws of holdouts per test week.")] = DEFAULT.test_masks,
    start: Start = None,
    end: End = None,
    step_minutes: StepMinutes = None,
    seed: Seed = 0,
    *,
    declared: Declarations,
) -> None:
    """Search a method's options by cross-validation, and test the best on later weeks."""
    from mcweather.pipeline import evaluate

    study, budget = _study(context, declared), Budget(**{name: context.params[name] for name in Budget.model_fields})
    if paper and (method or scenario or adopt or len(study.variables) > 1):
        raise InputError("--paper tunes every method. Give it one variable, and no --method, --scenario or --adopt.")
    if paper:
        with progress_bar() as progress:
            tables = evaluate.reproduce_paper(study, budget, progress)
        say(f"Trained from {tables.train}, tested from {tables.test}.")
        _show("Methods: RMSE on the test weeks", tables.methods.reset_index())
        _show("Best hyperparameters of GRALS", tables.hyperparameters.map(_literal).reset_index())
        _show("Ablation: RMSE on the test weeks", tables.ablation.reset_index())
        return
    with progress_bar() as progress:
        found = evaluate.tune(study, method, budget, progress, adopt=adopt)
    _show_tuning(found, study.network.name if study.network else "NAME")
    if adopt:
        say("The next night uses these options." if found.won else "Nothing was adopted.")


def _study(context: typer.Context, declared: Declarations) -> Study:
    """Files need no config; with one named, they take its settings and its own variables."""
    from mcweather.pipeline.evaluate import Study
    from mcweather.pipeline.once import Files

    given, source = context.params, context.get_parameter_source("config")
    stations = given["stations"] and Path(given["stations"])
    files = Files([*map(Path, given["observations"] or ())], stations, declared, given["step_minutes"])
    configured = not files.observations or (source and source.name == "COMMANDLINE")
    network = load_config(given["config"]).network(given["network"]) if configured else None
    period = given["start"], given["end"]
    parse_period(*period)  # refuses a wrong one before any work
    return Study(
        files, network, period, split_commas(given["variables"]), split_commas(given["scenario"]), given["seed"]
    )


def _show_tuning(found: Tuning, network: str) -> None:
    for note in found.notes:
        say(f"Note: {as_options(note)}")
    say(f"Trained from {found.train}, tested from {found.test}.")
    best = found.trials.head(SHOWN_CANDIDATES)
    varied = found.trials.drop(columns="train_ratio").map(_literal).loc[:, lambda options: options.nunique() > 1]
    table = varied.loc[best.index].assign(train_ratio=best["train_ratio"]).T.rename_axis("candidate")
    _show("Best candidates, with their error in training over that of the options in use", table.reset_index())
    say(f"\n{found.message}")
    if found.won:
        say(f"\n[networks.{network}.fill.options.{found.method}]")
        # TOML has no null: an option that is off is left out.
        say("\n".join(f"{name} = {_literal(value)}" for name, value in found.options.items() if value is not None))


def _literal(value: Any) -> str:
    return "none" if value is None else json.dumps(value)


def _show(title: str, table: pd.DataFrame) -> None:
    say(f"\n{title}", "bold")
    show_table(list(table), table.astype(object).map(_cell).to_numpy(), numbers=True)


def _cell(value: object) -> object:
    if not isinstance(value, float):
        return value
    return f"{value:.3f}" if isfinite(value) else "-"
