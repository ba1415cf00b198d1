# `make train ARGS="seed=1"` and `make test ARGS="-k replay"` pass their arguments on.
PYTHON ?= python3
VENV ?= .venv

.PHONY: train test test-fast lint gpu

train: $(VENV)/.installed
	$(VENV)/bin/paceline train experiment=rainbow_cartpole $(ARGS)

test: $(VENV)/.installed-dev
	$(VENV)/bin/pytest -n 2 --dist loadgroup $(ARGS)

test-fast: $(VENV)/.installed-dev
	$(VENV)/bin/pytest -q tests/core tests/buffers tests/actors tests/learners $(ARGS)

lint: $(VENV)/.installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

# This installs nothing, so that it also runs on a machine that has its own torch and no network.
gpu:
	$(or $(wildcard $(VENV)/bin/python),$(PYTHON)) -m benchmarks.gpu $(ARGS)

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install -e .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install -e '.[dev]'
	touch $@ $(VENV)/.installed
