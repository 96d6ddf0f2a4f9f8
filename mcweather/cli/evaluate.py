"""`evaluate` and `tune`: compare the methods on a network's own data, and search their options."""

import inspect
import json
from collections.abc import Callable
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mcweather.cli import declarations as declare
from mcweather.cli.display import progress_bar, say, show_table
from mcweather.cli.options import DEFAULT_CONFIG, ConfigOption, NetworkOption
from mcweather.errors import InputError
from mcweather.evaluation.settings import Budget
from mcweather.filling.settings import FillSettings
from mcweather.sources.settings import Declarations
from mcweather.times import parse_time

if TYPE_CHECKING:
    import pandas as pd

    from mcweather.config import Network
    from mcweather.evaluation.tuning import Tuning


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


def _with_declarations(command: Any) -> Callable[..., None]:
    """Give `command` the options with which `mcweather fill` describes files, in place of its `**_`."""
    signature = inspect.signature(command)
    options = {name: getattr(declare, name.title().replace("_", "")) for name in Declarations.model_fields}
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in options.items()
    ]
    command.__signature__ = signature.replace(parameters=[*list(signature.parameters.values())[:-1], *added])
    command.__annotations__ |= options
    return command


@app.command()
@_with_declarations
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
    **_: Any,
) -> None:
    """Compare methods on observations that are hidden from them."""
    if csv:
        _refuse_bad_target(csv, [*(observations or []), *filter(None, [stations])])

    from mcweather.evaluation import comparison

    with progress_bar() as progress:
        given = _read(context, progress)
        methods = method or (() if ablation else comparison.METHODS)
        found = comparison.evaluate(methods=methods, weeks=weeks, masks=masks, ablation=ablation, **given)
    say(f"Scored from {found.period}.")
    for name, overall in found.overall.groupby("variable"):
        variable = given["settings"].table[name]
        _show(
            f"{name} ({variable.units})",
            overall.drop(columns="variable").dropna(axis=1, how="all").rename(columns=HEADINGS),
        )
        measure = "accuracy" if variable.kind == "categorical" else "rmse"
        by_gap = found.by_gap[found.by_gap["variable"] == name].pivot(index="method", columns="gap", values=measure)
        _show(f"{name}: {measure} by gap length", by_gap.reset_index())
    for note in found.notes:
        say(f"Note: {note}")
    if csv:
        found.table().to_csv(csv, index=False)
        say(f"Wrote {csv}")


@app.command()
@_with_declarations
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
    **_: Any,
) -> None:
    """Search a method's options by cross-validation, and test the best on later weeks."""
    if paper and (method or scenario or len(_listed(variables)) > 1):
        raise InputError(
            "--paper tunes every method on Block and Spread. Give it one variable, and no --method or --scenario."
        )
    if adopt and (observations or paper or method or variables or scenario):
        raise InputError(
            "--adopt needs a win by the network's own method on all that is stored. "
            "Leave out files, --paper, --method, --variables and --scenario."
        )
    budget = Budget(**{name: context.params[name] for name in Budget.model_fields})
    if paper:
        _show_paper(context, budget)
        return

    from mcweather.evaluation import tuning

    own = _network(context)
    with progress_bar() as progress:
        found = tuning.tune(method=method or (own.method if own else "auto"), budget=budget, **_read(context, progress))
    _show_tuning(found, own.name if own else "NAME")
    if adopt and own:
        from mcweather.pipeline.retune import record

        record(own, found)
        say("The next night uses these options." if found.won else "Nothing was adopted.")


def _network(context: typer.Context) -> "Network | None":
    """Files need no config; with one named, they take its settings and its own variables."""
    from mcweather.config import load_config

    source = context.get_parameter_source("config")
    if context.params["observations"] and not (source and source.name == "COMMANDLINE"):
        return None
    return load_config(Path(context.params["config"])).network(context.params["network"])


def _read(context: typer.Context, progress: Callable[[str, float], None]) -> dict[str, Any]:
    """The arguments that `evaluate` and `tune` share, with the data from the files or else from the store."""
    from mcweather.pipeline.access import read_raw
    from mcweather.sources.gather import read_files

    options, network = context.params, _network(context)
    start, end = parse_time(options["start"]), parse_time(options["end"], end=True)
    declared = declare.declarations(options)
    if network and not options["observations"]:
        if options["stations"] or options["step_minutes"] or declared != Declarations():
            raise InputError("--stations, --step-minutes and the declarations describe files. Name the files too.")
        data, stations, settings = read_raw(network, start, end)
    else:
        settings = network.fill if network else FillSettings()
        try:
            read = read_files(
                options["observations"],
                options["stations"],
                declared,
                step_minutes=options["step_minutes"],
                variables=settings.table,
                progress=progress,
            )
        except InputError as error:
            raise InputError(declare.as_options(str(error))) from None
        data, stations = read.data.sel(time=slice(start, end)), read.stations
        if not data.sizes["time"]:
            raise InputError("The files hold nothing between --start and --end.")
        for note in read.notes:
            say(f"Note: {declare.as_options(note)}")
    configured = [name for name in network.variables if name in data] if network else []
    given = {"data": data, "stations": stations, "settings": settings, "seed": options["seed"], "progress": progress}
    chosen = {"variables": _listed(options["variables"]) or configured, "scenarios": _listed(options["scenario"])}
    return given | {name: values for name, values in chosen.items() if values}


def _refuse_bad_target(path: Path, inputs: list[Path]) -> None:
    from mcweather.sources.gather import input_files

    if path.suffix.lower() != ".csv" or path.is_dir() or not path.parent.is_dir():
        raise InputError(f"{path}: --csv takes a file whose name ends in .csv, in a folder that exists.")
    if path.exists() and any(map(path.samefile, input_files(inputs))):
        raise InputError(f"{path} is one of the inputs, and would be overwritten. Write somewhere else.")


def _listed(texts: list[str] | None) -> list[str]:
    return [name.strip() for text in texts or () for name in text.split(",")]


def _show_paper(context: typer.Context, budget: Budget) -> None:
    from mcweather.evaluation.paper import reproduce

    variable = next(iter(_listed(context.params["variables"])), "air_temperature")
    with progress_bar() as progress:
        given = _read(context, progress)
        given.pop("variables", None)
        tables = reproduce(variable=variable, budget=budget, **given)
    say(f"{variable}: trained from {tables.train}, tested from {tables.test}.")
    _show("Methods: RMSE on the test weeks", tables.methods.reset_index())
    _show("Best hyperparameters of GRALS", tables.hyperparameters.map(_literal).reset_index())
    _show("Ablation: RMSE on the test weeks", tables.ablation.reset_index())


def _show_tuning(found: "Tuning", network: str) -> None:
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


def _show(title: str, table: "pd.DataFrame") -> None:
    say(f"\n{title}", "bold")
    show_table(list(table), table.astype(object).map(_cell).to_numpy(), numbers=True)


def _cell(value: object) -> object:
    if not isinstance(value, float):
        return value
    return f"{value:.3f}" if isfinite(value) else "-"
