"""Runs in a process of its own, since importing Airflow fixes its settings and takes over logging."""

import os
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

from mcweather.errors import SolverError


def start(environment):
    os.environ.update(environment)
    from airflow.utils.db import upgradedb

    upgradedb()


def load(config):
    from airflow.dag_processing.dagbag import DagBag

    os.environ["MCWEATHER_CONFIG"] = str(config)
    bag = DagBag()
    assert not bag.import_errors
    return bag.dags


def describe(config):
    return {
        dag_id: {
            "cron": getattr(dag.timetable, "expression", None),
            "pools": {task.pool for task in dag.tasks},
            "priorities": {task.priority_weight for task in dag.tasks if task.pool != "default_pool"},
            "after": {task.task_id: (task.upstream_task_ids, task.trigger_rule.value) for task in dag.tasks},
            "overlaps": dag.max_active_runs > 1 or dag.catchup,
            "unguarded": [task.task_id for task in dag.tasks if not (task.retries and task.execution_timeout)],
        }
        for dag_id, dag in load(config).items()
    }


def failures(config):
    """Of the DAGs that start unpaused: what their one task fails with."""
    from airflow.sdk.exceptions import AirflowFailException

    dags, found = load(config), {}
    for dag in (dag for dag in dags.values() if dag.is_paused_upon_creation is False):
        try:
            dag.get_task("health").python_callable()
        except AirflowFailException as error:
            found[dag.dag_id] = str(error)
    return found, set(dags)


def run(config, job, failing=None, night_first=False, **options):
    """`dag.test()`, in which the variable `failing` cannot be filled. Returns what Airflow recorded.

    With `night_first`, a night of separate tasks begins before a backfill's first fill, and ends before its second.
    """
    from airflow.models.asset import AssetEvent
    from airflow.models.taskreschedule import TaskReschedule
    from airflow.models.xcom import XComModel
    from airflow.utils.session import create_session
    from sqlalchemy import select

    from mcweather.orchestration import airflow_dags
    from mcweather.pipeline import backfill, night, period

    nights = []

    def fill(network, *arguments, real=backfill.fill):
        if night_first and len(nights) < 2:
            nights.append(finish(network) if nights else night.begin(network))
        return real(network, *arguments)

    def finish(network):
        with night.latest_period(network, nights[0]) as steps:
            steps.gaps()
            for unit in steps.graphs():
                steps.fill(unit)
            steps.score()
        return night.publish(network, nights[0])

    def fill_checked(checked, variables, *arguments, real=period.fill_checked, **named):
        if failing in variables:
            raise SolverError("It diverged.")
        return real(checked, variables, *arguments, **named)

    with patch.dict(airflow_dags._GIVING_WAY, poke_interval=0):
        dag = load(config)[f"mcweather_sim_{job}"]
    with patch.object(period, "fill_checked", fill_checked), patch.object(backfill, "fill", fill), patch_retry_delay():
        run = dag.test(**options)
    with create_session() as session:
        tasks = run.get_task_instances(session=session)
        events = session.scalars(select(AssetEvent).filter_by(source_dag_id=dag.dag_id, source_run_id=run.run_id))
        xcoms = session.scalars(select(XComModel.value).filter_by(dag_id=dag.dag_id, run_id=run.run_id))
        return {
            "state": str(run.state),
            "tasks": {task.rendered_map_index if task.map_index >= 0 else task.task_id: task.state for task in tasks},
            "retried": {task.task_id for task in tasks if task.try_number > 1},
            "rescheduled": set(session.scalars(select(TaskReschedule.ti_id))) & {task.id for task in tasks},
            "events": [event.extra for event in events],
            "largest_xcom": max((len(str(value)) for value in xcoms), default=0),
        }


def patch_retry_delay():
    from airflow.models.taskinstance import TaskInstance

    return patch.object(TaskInstance, "next_retry_datetime", lambda *_, **__: datetime.now(UTC) - timedelta(seconds=1))
