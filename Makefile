# Each target sets up what it needs in $(VENV). Choose an interpreter with PYTHON=python3.13.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint soak bench mutants fuzz

demo: $(VENV)/.cli
	@$(BIN)/foreshock demo

test: $(VENV)/.test
	$(BIN)/coverage erase
	$(BIN)/coverage run -m pytest -n 3 $(ARGS)
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage report

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: $(VENV)/.test
	.ci/with-postgres $(BIN)/python -m benchmarks.soak $(ARGS)

bench: $(VENV)/.test $(VENV)/.bench
	$(BIN)/python -m benchmarks.client $(ARGS)
	.ci/with-postgres $(BIN)/python -m benchmarks.provider

$(VENV)/.cli: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet 'pip>=25.1'
	$(BIN)/pip install --quiet --editable '.[cli]'
	@touch $@

$(VENV)/.test: $(VENV)/.cli
	$(BIN)/pip install --quiet --editable '.[cli,otel,postgres]' --group test
	@touch $@

$(VENV)/.%: $(VENV)/.cli
	$(BIN)/pip install --quiet --group $*
	@touch $@
