-- Run by PostgreSQL's first start: a database and a role each for Airflow and for mcweather.
\getenv airflow_password AIRFLOW_DATABASE_PASSWORD
\getenv mcweather_password MCWEATHER_DATABASE_PASSWORD
CREATE ROLE airflow LOGIN PASSWORD :'airflow_password';
CREATE ROLE mcweather LOGIN PASSWORD :'mcweather_password';
CREATE DATABASE airflow OWNER airflow;
CREATE DATABASE mcweather OWNER mcweather;
REVOKE CONNECT ON DATABASE airflow, mcweather FROM PUBLIC;
