"""The nightly holdout scores, and the outcomes of tuning."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from mcweather.core.scores import COUNTS, KEYS, SUMS, TYPES
from mcweather.core.times import ALL_TIME, now
from mcweather.store.bulk import write_rows
from mcweather.store.database import Transaction
from mcweather.store.network import NetworkStore

_SUMMED = {name: TYPES[name] for name in (*COUNTS, *SUMS)}


def store_scores(tx: Transaction, night: datetime, run: int, scores: pd.DataFrame) -> None:
    """A variable has one set of scores a night: the latest."""
    for name in scores["variable"].unique():
        query = "DELETE FROM scores WHERE network_id = :network AND night = :night AND variable = :name"
        tx.execute(query, night=night, name=name)
    rows = scores[[*KEYS, *_SUMMED]].astype(_SUMMED)
    write_rows(
        tx, "scores", rows.assign(network_id=np.int32(tx.defaults["network"]), night=night, run_id=np.int32(run))
    )


def read_scores(
    store: NetworkStore,
    since: datetime | None = None,
    *,
    until: datetime | None = None,
    pooled: Sequence[str] = (),
    method: str | None = None,
) -> pd.DataFrame:
    """The rows of `evaluation.scores`, with `night` and `run`. The keys in `pooled` are summed away, and left empty."""
    keys = ["night", "run_id", *(key for key in KEYS if key not in pooled)]
    with store.reading() as tx:
        rows = tx.execute(
            f"SELECT {', '.join([*keys, *(f'sum({name})' for name in _SUMMED)])} FROM scores "
            f"WHERE network_id = :network AND night BETWEEN :since AND :until "
            f"AND method = coalesce(:method, method) GROUP BY {', '.join(keys)}",
            method=method,
            since=since or ALL_TIME.start,
            until=until or ALL_TIME.end,
        ).all()
    scores = pd.DataFrame(rows, columns=[*keys, *_SUMMED]).astype(_SUMMED).sort_values(keys, ignore_index=True)
    nights = pd.to_datetime(scores["night"], utc=True).dt.tz_localize(None)
    return scores.assign(night=nights, **dict.fromkeys(pooled, "")).rename(columns={"run_id": "run"})


def latest_night(store: NetworkStore, until: datetime) -> datetime | None:
    with store.reading() as tx:
        query = "SELECT max(night) AS night FROM scores WHERE network_id = :network AND night <= :until"
        return tx.time(query, until=until)


def store_tuning(
    store: NetworkStore, method: str, configured: Mapping[str, Any], options: Mapping[str, Any], **outcome: Any
) -> None:
    with store.writing() as tx:
        tx.insert(
            "tunings",
            network_id=store.id,
            created_at=now(),
            method=method,
            configured=json.dumps(configured, sort_keys=True, default=str),
            options=json.dumps(options, sort_keys=True),
            **outcome,
        )


def tuned_options(store: NetworkStore, method: str, configured: Mapping[str, Any]) -> dict[str, Any] | None:
    """The latest winner. It counts only while the config has the options that it was tuned from."""
    with store.reading() as tx:
        options = tx.value(
            "SELECT options FROM tunings WHERE network_id = :network AND method = :method AND configured = :configured "
            "AND won ORDER BY id DESC LIMIT 1",
            method=method,
            configured=json.dumps(configured, sort_keys=True, default=str),
        )
    return json.loads(options) if options else None
