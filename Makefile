PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint cluster benchmarks constraints

demo: .venv/.demo
	$(BIN)/mcweather demo demo

test: .venv/.dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# A real Airflow scheduler with two Celery workers. Needs root, postgresql, redis-server and iproute2.
cluster: .venv/.dev
	$(BIN)/python -m tests.cluster.run

# NETWORKS names a folder of real networks as NetCDF; without it, simulated ones are used.
benchmarks: .venv/.dev
	$(INSTALL) ".[benchmarks]"
	$(BIN)/python -m benchmarks $(if $(NETWORKS),--networks $(NETWORKS)) $(ONLY)

# Pin what is installed now, after `make test` has passed with it.
constraints: .venv/.dev
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[autoencoder]"
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[all,dev]"
	touch $@
