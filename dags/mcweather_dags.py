"""The Airflow DAGs of every network in the config that MCWEATHER_CONFIG names."""

from mcweather.orchestration.airflow_dags import build_dags

globals().update(build_dags())
