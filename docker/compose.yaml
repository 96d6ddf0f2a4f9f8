# Airflow with Celery workers, PostgreSQL and Redis. No secret has a default: make-env.sh writes them to .env.
name: mcweather

x-health: &health
  interval: 30s
  timeout: 30s
  retries: 5
  start_period: 60s

x-airflow: &airflow
  image: mcweather:local
  pull_policy: never
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # The keys and URLs that the config's sources name.
  env_file:
    - path: sources.env
      required: false
  environment: &environment
    MCWEATHER_DATABASE_URL: postgresql://mcweather:${MCWEATHER_DATABASE_PASSWORD:?}@postgres:5432/mcweather
    MCWEATHER_LONG_POOL: mcweather_long
    AIRFLOW__CORE__EXECUTOR: CeleryExecutor
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__FERNET_KEY: ${AIRFLOW_FERNET_KEY:?}
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow:${AIRFLOW_DATABASE_PASSWORD:?}@postgres:5432/airflow
    AIRFLOW__CELERY__RESULT_BACKEND: db+postgresql+psycopg2://airflow:${AIRFLOW_DATABASE_PASSWORD:?}@postgres:5432/airflow
    AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?}@redis:6379/0
    # A fill uses every core that it finds, so more slots cost memory and gain little.
    AIRFLOW__CELERY__WORKER_CONCURRENCY: ${WORKER_CONCURRENCY:-2}
    # Longer than the longest task's time-out, or Redis hands a running task to a second worker.
    AIRFLOW__CELERY_BROKER_TRANSPORT_OPTIONS__VISIBILITY_TIMEOUT: "691200"
    AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_JWT_SECRET:?}
    AIRFLOW__API__SECRET_KEY: ${AIRFLOW_API_SECRET:?}
  volumes:
    - type: bind
      source: ${MCWEATHER_DATA:?}
      target: /data
    - logs:/opt/airflow/logs
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

services:
  postgres:
    image: postgres:15-bookworm
    user: postgres
    restart: unless-stopped
    shm_size: 1g
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
      AIRFLOW_DATABASE_PASSWORD: ${AIRFLOW_DATABASE_PASSWORD:?}
      MCWEATHER_DATABASE_PASSWORD: ${MCWEATHER_DATABASE_PASSWORD:?}
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]

  redis:
    image: redis:7.2-bookworm
    user: redis
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    healthcheck:
      <<: *health
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]

  migrate:
    <<: *airflow
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args: {UID: "${MCWEATHER_UID:?}"}
    # The two pools add up to the workers' slots. So a task waits for a slot in the scheduler, and not in Celery's queue,
    # where it would time out; and backfills and retunes leave the other slots free.
    command:
      - sh
      - -ec
      - |
        half=$$((${WORKERS:-2} * ${WORKER_CONCURRENCY:-2} / 2))
        long=$$((${LONG_SLOTS:-half}))
        others=$$((${WORKERS:-2} * ${WORKER_CONCURRENCY:-2} - long))
        if [ "$$long" -lt 1 ] || [ "$$others" -lt 1 ]; then
          echo "LONG_SLOTS must be at least 1, and less than WORKERS times WORKER_CONCURRENCY." >&2
          exit 1
        fi
        airflow db migrate
        airflow pools set "$$MCWEATHER_LONG_POOL" "$$long" "Backfills and retunes"
        airflow pools set default_pool "$$others" "All other tasks"
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  api-server:
    <<: *airflow
    # Given no password file, Airflow would make up a password and print it in the log.
    command:
      - sh
      - -c
      - >-
        umask 077 &&
        printf '{"admin": "%s"}' "$$AIRFLOW_ADMIN_PASSWORD" >"$$AIRFLOW_HOME/simple_auth_manager_passwords.json.generated" &&
        exec airflow api-server
    environment:
      <<: *environment
      AIRFLOW_ADMIN_PASSWORD: ${AIRFLOW_ADMIN_PASSWORD:?}
    ports: ["127.0.0.1:${AIRFLOW_PORT:-8080}:8080"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/api/v2/monitor/health')"]

  scheduler:
    <<: *airflow
    command: [airflow, scheduler]
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --local, --job-type, SchedulerJob]

  dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --local, --job-type, DagProcessorJob]

  worker:
    <<: *airflow
    command: [airflow, celery, worker]
    deploy:
      replicas: ${WORKERS:-2}
    stop_grace_period: 10m
    depends_on:
      api-server: {condition: service_healthy}
    healthcheck:
      <<: *health
      test:
        - CMD-SHELL
        - celery --app airflow.providers.celery.executors.celery_executor.app inspect ping -t 10 -d "celery@$$(hostname)"

volumes:
  postgres:
  logs:
