"""Build each network's Airflow DAGs. Tasks hand each other only a run's number and the names of its units."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, Asset, CronTriggerTimetable, Param, task

from mcweather.config import Network, load_config
from mcweather.errors import ConfigError
from mcweather.orchestration import tasks

_DEFAULTS = {
    "owner": "mcweather",
    "retries": 2,
    "retry_delay": timedelta(minutes=1),
    "retry_exponential_backoff": 2,
    "max_retry_delay": timedelta(minutes=30),
    # Under the two hours for which a silent run keeps its hold on the network.
    "execution_timeout": timedelta(minutes=90),
}
# Enough to outwait a backfill or a run by hand for about two hours.
_PATIENT_RETRIES = 8


def build_dags(config: str | Path | None = None) -> dict[str, DAG]:
    """The DAGs, by id, of every network in `config`, or else in the file that MCWEATHER_CONFIG names."""
    if not (path := config or os.environ.get("MCWEATHER_CONFIG")):
        raise ConfigError("MCWEATHER_CONFIG is not set. Give it the config's absolute path, in every Airflow process.")
    builders = (ingest_dag, night_dag, health_dag, backfill_dag, retune_dag)
    dags = [build(network) for network in load_config(path).networks.values() for build in builders]
    return {dag.dag_id: dag for dag in dags}


def archive_asset(network: str) -> Asset:
    """Updated whenever a night or a backfill has brought the network's tables and archive up to date."""
    return Asset(name=f"mcweather_{network}", uri=f"mcweather://{network}/archive")


def ingest_dag(network: Network) -> DAG:
    with _dag(network, "ingest", "Store what the sources have delivered.", network.schedule.ingest) as dag:
        _task(tasks.ingest, network)()
    return dag


def night_dag(network: Network) -> DAG:
    with _dag(network, "night", "Fill the gaps, score on holdouts and publish.", network.schedule.night) as dag:
        run = _task(tasks.begin, network, retries=_PATIENT_RETRIES)()
        _task(tasks.ingest, network)() >> run
        gaps, units, score = (_task(step, network)(run) for step in (tasks.gaps, tasks.graphs, tasks.score))
        _task(tasks.catch_up, network, execution_timeout=timedelta(hours=20))(run) >> gaps >> [units, score]
        fills = _task(tasks.fill, network, map_index_template="{{ unit_name }}").partial(run=run).expand(unit=units)
        # Publishing also refills the older stretches that the night turns out to affect.
        options = {"execution_timeout": timedelta(hours=20), "outlets": [archive_asset(network.name)]}
        summary = _task(tasks.publish, network, trigger_rule="all_done", **options)(run)
        [fills, score] >> summary
        # Publishing goes ahead without a failed variable, so it takes a last task to fail the run.
        task(retries=0)(tasks.verdict)(summary)
    return dag


def health_dag(network: Network) -> DAG:
    """Apart from the night, which could not tell that it never started."""
    with _dag(network, "health", "Fail while the network has an alarm.", network.schedule.health) as dag:
        _task(tasks.health, network, execution_timeout=timedelta(minutes=20))()
    return dag


def backfill_dag(network: Network) -> DAG:
    params = {
        "start": Param(None, type=["null", "string"], format="date", description="First day; else the record's."),
        "end": Param(None, type=["null", "string"], format="date", description="Last day; else the record's."),
        "reread": Param(False, type="boolean", description="Read again the files that were stored before."),
    }
    with _dag(network, "backfill", "Pull and refill a period. A retry resumes.", None, params=params) as dag:
        options = {"execution_timeout": timedelta(days=7), "outlets": [archive_asset(network.name)]}
        _task(tasks.backfill, network, retries=_PATIENT_RETRIES, **options)()
    return dag


def retune_dag(network: Network) -> DAG:
    with _dag(network, "retune", "Search for better options of the method.", network.schedule.retune) as dag:
        _task(tasks.retune, network, execution_timeout=timedelta(hours=10))()
    return dag


def _dag(network: Network, job: str, description: str, cron: str | None, **options: Any) -> DAG:
    return DAG(
        f"mcweather_{network.name}_{job}",
        description=description,
        schedule=CronTriggerTimetable(cron, timezone="UTC") if cron else None,
        start_date=datetime(1970, 1, 2, tzinfo=UTC),
        catchup=False,  # one run catches up from the store's watermark
        max_active_runs=1,
        default_args=_DEFAULTS,
        tags={"mcweather", network.name},
        **options,
    )


def _task(step: Any, network: Network, **options: Any) -> Any:
    return task(multiple_outputs=False, **options)(tasks.bound(step, network))
