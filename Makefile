PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# The workers fill the cores, so BLAS gets no threads. Tests start many processes, which should not each compile.
PYTEST := OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup
LOWEST := build/lowest
PIP := $(BIN)/pip
INSTALL := $(PIP) install --quiet --constraint constraints.txt --editable

.PHONY: demo test quick lint autoencoder lowest cluster benchmarks constraints

demo: .venv/.demo
	$(BIN)/mcweather demo demo

test: .venv/.dev
	$(PYTEST)

quick: .venv/.dev
	$(PYTEST) -m "not slow"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Adds torch to .venv. No other target needs it but benchmarks and constraints: on Linux it brings several GB of CUDA.
autoencoder: | $(BIN)/pip
	$(INSTALL) ".[autoencoder]"

# Tries the wheel with each direct dependency at the lower bound that pyproject.toml declares.
lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --only-binary :all: --no-binary mcweather .
	$(LOWEST)/bin/python -I tests/smoke.py

# A real Airflow scheduler with two Celery workers. Needs root, postgresql, redis-server and iproute2.
cluster: .venv/.dev
	$(BIN)/python -m tests.cluster.run

# NETWORKS names a folder of real networks as NetCDF; without it, simulated ones are used.
benchmarks: .venv/.dev
	$(INSTALL) ".[benchmarks]"
	$(BIN)/python -m benchmarks $(if $(NETWORKS),--networks $(NETWORKS)) $(ONLY)

# Pin what is installed now, after `make test` has passed with it.
constraints: .venv/.dev autoencoder
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' | grep -v -E '^(cuda|nvidia|triton|uv=)' > constraints.txt

# pip comes last, so a venv that failed halfway is made again.
$(BIN)/pip: .python-version
	$(PYTHON) -m venv --clear .venv

.venv/.demo: .python-version pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/.dev: .python-version pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[airflow,feeds,dev]"
	touch $@
