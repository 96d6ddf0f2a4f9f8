import numpy as np
import pytest

from mcweather.core.observations import Observations
from mcweather.errors import ConfigError, InputError, SolverError
from mcweather.evaluation.comparison import ABLATION, Candidate, evaluate
from mcweather.evaluation.paper import reproduce
from mcweather.evaluation.settings import Budget
from mcweather.filling.settings import FillSettings
from mcweather.methods import pca

QUICK = FillSettings(standard_errors=False)


def test_methods_meet_the_same_holdouts(weather):
    data = weather(14)
    data.air_temperature[30:60, 2] = np.nan
    found = evaluate(data, ["linear", "rtrmc"], weeks=1)
    table = found.overall.set_index(["scenario", "method"])
    assert table.hidden.unstack().nunique(axis=1).to_dict() == {"block": 1, "real": 1, "spread": 1}
    assert table.hidden["real", "linear"] == 30
    assert (table.rmse.unstack().idxmin(axis=1) == "rtrmc").all()
    assert table[["nrmse", "bias", "coverage", "seconds"]].notna().all(axis=None)
    assert found.by_gap.hidden.sum() == table.hidden.sum()
    assert found.notes == []


def test_a_record_without_gaps_says_so(weather):
    assert evaluate(weather(), ["idw"], settings=QUICK).notes == ["The record has no real gaps to copy."]
    with pytest.raises(InputError, match="nothing to hide for real"):
        evaluate(weather(), ["idw"], scenarios=["real"])


def test_the_ablation_has_six_distinct_cases(weather):
    found = evaluate(weather(), [], ablation=True, scenarios=["block"], settings=QUICK)
    rmse = found.overall.set_index("method").rmse
    assert rmse.index.tolist() == list(ABLATION)
    assert rmse.nunique() == 6


def test_a_solver_that_fails_is_shown_as_filling_nothing(weather, monkeypatch):
    def fail(*_):
        raise SolverError("It diverged.")

    monkeypatch.setattr(pca, "estimate", fail)
    found = evaluate(weather(), ["pca", "idw"], scenarios=["block"], settings=QUICK)
    assert found.overall.filled_share.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("grals", {"rank": 7}),
        ("grals:paper_block", {"preset": "paper_block"}),
        ("grals:lags=[1,2],bridge=false", {"rank": 7, "lags": (1, 2), "bridge": False}),
    ],
)
def test_a_method_is_named_with_its_options(text, expected):
    assert Candidate.parse(text, FillSettings(options={"grals": {"rank": 7}})) == Candidate.of("grals", expected)


@pytest.mark.parametrize("text", ["kriging", "grals:nonsense", "grals:rank=", "grals:rank=0", "idw:rank=3"])
def test_a_method_that_cannot_be_used_is_refused(weather, text):
    with pytest.raises(ConfigError):
        evaluate(weather(), [text])


def test_the_papers_three_tables(weather):
    tables = reproduce(
        Observations.of(weather(10)), "air_temperature", FillSettings(), Budget(candidates=1, test_masks=1), 0, None
    )
    assert tables.methods.index[:5].tolist() == ["IDW", "PCA", "SoftImpute", "RTRMC", "GRALS"]
    assert tables.ablation.index.tolist() == list(ABLATION)
    assert tables.ablation.loc["GRALS"].equals(tables.methods.loc["GRALS"])
    assert (tables.methods.loc["GRALS"] < tables.methods.loc["IDW"]).all()
    assert tables.hyperparameters.columns.tolist() == ["block", "spread"]
    assert {"rank", "lambda_a", "neighbours", "lags"} <= set(tables.hyperparameters.index)
    assert tables.train.end < tables.test.start
