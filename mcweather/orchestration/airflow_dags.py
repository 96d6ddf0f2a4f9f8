"""Build each network's Airflow DAGs. Tasks hand each other only a run's number and the names of its units."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, Asset, CronTriggerTimetable, Param, task
from airflow.sdk.exceptions import AirflowFailException
from croniter import CroniterError, croniter

from mcweather.config import Network, Schedule, load_sound_networks
from mcweather.core.parallel import MOST_PERIODS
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
# Enough to outwait another run for about two hours.
_PATIENT_RETRIES = 8
# It takes the next free slot, before any task of a night.
_HEALTH: dict[str, Any] = {"execution_timeout": timedelta(minutes=20), "priority_weight": 100}
# While a night has its turn, a backfill's task gives up its slot and is started again later.
_GIVING_WAY: dict[str, Any] = {"mode": "reschedule", "poke_interval": timedelta(minutes=2)}


def build_dags(config: str | Path | None = None) -> dict[str, DAG]:
    """The DAGs, by id, of every network in `config`, or else in the file that MCWEATHER_CONFIG names.

    A network whose settings are faulty gets only its `health`, which fails with the cause.
    """
    networks, faults = {}, {"": "MCWEATHER_CONFIG is not set. Give it the config's path, in every Airflow process."}
    if path := config or os.environ.get("MCWEATHER_CONFIG"):
        loaded, faults = load_sound_networks(path)
        networks = loaded.networks
        faults |= {name: f"{path}: {fault}" for name in networks if (fault := _cron_fault(networks[name]))}
    builders = (ingest_dag, night_dag, health_dag, backfill_dag, retune_dag)
    dags = [build(network) for name, network in networks.items() if name not in faults for build in builders]
    dags += [_failing_health_dag(name, fault) for name, fault in faults.items()]
    return {dag.dag_id: dag for dag in dags}


def archive_asset(network: str) -> Asset:
    """Updated whenever a night or a backfill has brought the network's tables and archive up to date."""
    return Asset(name=f"mcweather_{network}", uri=f"mcweather://{network}/archive")


def ingest_dag(network: Network) -> DAG:
    with _dag(network.name, "ingest", "Store what the sources have delivered.", network.schedule.ingest) as dag:
        _task(tasks.ingest, network)()
    return dag


def night_dag(network: Network) -> DAG:
    with _dag(network.name, "night", "Fill the gaps, score on holdouts and publish.", network.schedule.night) as dag:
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
    with _dag(network.name, "health", "Fail while the network has an alarm.", network.schedule.health) as dag:
        _task(tasks.health, network, **_HEALTH)()
    return dag


def backfill_dag(network: Network) -> DAG:
    params = {
        "start": Param(None, type=["null", "string"], format="date", description="First day; else the record's."),
        "end": Param(None, type=["null", "string"], format="date", description="Last day; else the record's."),
        "reread": Param(False, type="boolean", description="Read again the files that were stored before."),
    }
    with _dag(network.name, "backfill", "Pull and refill a period. A retry resumes.", None, params=params) as dag:
        # Below every other task for a free slot; and a backfill that has begun goes before one that has not.
        long: dict[str, Any] = {"pool": _long_pool(), "weight_rule": "absolute"}
        begin = _task(
            tasks.begin_backfill,
            network,
            task_id="begin",
            retries=_PATIENT_RETRIES,
            priority_weight=-2,
            execution_timeout=timedelta(days=7),
            **long,
        )
        long |= {"priority_weight": -1, "execution_timeout": timedelta(hours=20)}
        mapped = {"map_index_template": "{{ unit_name }}", "max_active_tis_per_dag": MOST_PERIODS}
        last = begun = begin()
        # What is to be filled again, for the long outages, is known only when all periods are stored.
        for name in ("fill", "refill"):
            parts = _task(tasks.divide, network, task_id=f"divide_{name}", trigger_rule="all_done", **long)(begun)
            last >> parts
            fills = _sensor(tasks.fill_periods, network, task_id=name, **mapped, **long)
            last = fills.partial(begun=begun).expand(periods=parts)
        options = {"trigger_rule": "all_done", "outlets": [archive_asset(network.name)]}
        summary = _sensor(tasks.publish_backfill, network, task_id="backfill", **options, **long)(begun)
        last >> summary
        task(retries=0)(tasks.verdict)(summary)
    return dag


def retune_dag(network: Network) -> DAG:
    with _dag(network.name, "retune", "Search for better options of the method.", network.schedule.retune) as dag:
        _task(tasks.retune, network, execution_timeout=timedelta(hours=10), pool=_long_pool())()
    return dag


def _failing_health_dag(network: str, fault: str) -> DAG:
    """Under the usual ids, so that whatever watches them goes on watching."""

    def health() -> None:
        raise AirflowFailException(f"Nothing is run until the config is mended:\n{fault}")

    description = "Fail while the config is faulty."
    with _dag(network, "health", description, Schedule().health, is_paused_upon_creation=False) as dag:
        task(**_HEALTH)(health)()
    return dag


def _cron_fault(network: Network) -> str | None:
    """Airflow would refuse the whole file for one such line."""
    for job, cron in network.schedule:
        try:
            if cron:
                croniter(CronTriggerTimetable(cron, timezone="UTC").expression).get_next()
        except CroniterError:
            return f'networks.{network.name}.schedule.{job}: "{cron}" names no time. Write a line like "30 2 * * *".'
    return None


def _long_pool() -> str | None:
    """Named by the deployment, since a task in a pool that does not exist is never started."""
    return os.environ.get("MCWEATHER_LONG_POOL") or None


def _dag(network: str, job: str, description: str, cron: str | None, **options: Any) -> DAG:
    return DAG(
        f"mcweather_{network}_{job}" if network else f"mcweather_{job}",
        description=description,
        schedule=CronTriggerTimetable(cron, timezone="UTC") if cron else None,
        start_date=datetime(1970, 1, 2, tzinfo=UTC),
        catchup=False,  # one run catches up from the store's watermark
        max_active_runs=1,
        default_args=_DEFAULTS,
        tags={"mcweather", network} - {""},
        **options,
    )


def _task(step: Any, network: Network, **options: Any) -> Any:
    return task(multiple_outputs=False, **options)(tasks.bound(step, network))


def _sensor(step: Any, network: Network, **options: Any) -> Any:
    return task.sensor(**_GIVING_WAY, **options)(tasks.bound(step, network))
