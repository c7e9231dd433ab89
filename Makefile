# Each target sets up what it needs in $(VENV). Choose an interpreter with PYTHON=python3.13.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
MUTATED = 'foreshock._verdict.*' 'foreshock._releasable.*' 'foreshock._reasons.*' \
	'foreshock._strict_json.*' \
	'foreshock._deposit.x_idempotency_key*' 'foreshock._deposit.x_*check_*' 'foreshock._errors.x_check_count*' \
	'foreshock.gate._rules.*' 'foreshock.gate._migrations.schema2_rules.*'
# These change no result. A shortcut's bound, and filler that the next line deletes:
EQUIVALENT = x__too_deep__mutmut_(6|18|20)
# A value that is overwritten, and filler that is no JSON either way:
EQUIVALENT += x_acted__mutmut_43 x__proves_a_verdict__mutmut_5
# The arm of a `match` that no action reaches:
EQUIVALENT += x__carried_out__mutmut_(23|127)
# An argument that makes no difference in that call:
EQUIVALENT += x_received__mutmut_6 x__rejected_or_held__mutmut_(26|50) x__asked_afresh__mutmut_14 \
	x__only_kept__mutmut_37

# The tests start hundreds of interpreters, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

QUICK = 1
TOO_OLD = foreshock needs Python 3.11 or later. Name one, as in: make PYTHON=python3.13

.PHONY: demo demo-django test test-all lint soak bench bench-drill mutants fuzz

demo: $(VENV)/.cli
	@$(BIN)/foreshock demo

demo-django: $(VENV)/.django
	@$(BIN)/python examples/django_ledger/demo.py

test: $(VENV)/.test
	$(BIN)/coverage erase
	FORESHOCK_TEST_QUICK=$(QUICK) $(BIN)/coverage run -m pytest -n 4 --dist worksteal $(ARGS)
	$(BIN)/coverage combine --quiet
	COVERAGE_EXEMPT=$(if $(QUICK),PostgreSQL,none) $(BIN)/coverage report

test-all: $(VENV)/.test $(VENV)/.servers $(VENV)/.browser
	.ci/with-postgres --no-sync $(MAKE) test QUICK=

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: $(VENV)/.test
	$(BIN)/python -m tests.soak $(ARGS)

bench: $(VENV)/.test $(VENV)/.bench
	$(BIN)/python -m benchmarks.client
	.ci/with-postgres $(BIN)/python -m benchmarks.gate
	.ci/with-postgres $(BIN)/python -m benchmarks.desk
	.ci/with-postgres $(BIN)/python -m benchmarks.provider

bench-drill: $(VENV)/.test
	$(BIN)/python -m benchmarks.drill

mutants: $(VENV)/.test $(VENV)/.mutants
	rm -rf mutants
	$(BIN)/mutmut run $(MUTATED) > $(VENV)/mutmut.log
	@$(BIN)/mutmut results --all true | grep -v 'not checked' > mutants/results
	@grep -c ': killed' mutants/results | sed 's/$$/ mutants killed/'
	@! grep -vE -e ': killed' $(EQUIVALENT:%=-e '%: survived') mutants/results

# Where atheris has no wheel, as on Arm, it builds with clang and libFuzzer.
fuzz: $(VENV)/.test $(VENV)/.fuzz
	$(BIN)/python -m tests.fuzz -seed=1 -max_total_time=120 $(ARGS)

$(VENV)/.cli: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit("$(TOO_OLD)" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet 'pip>=25.1'
	$(BIN)/pip install --quiet --editable '.[cli]'
	@touch $@

$(VENV)/.django: $(VENV)/.cli
	$(BIN)/pip install --quiet --editable '.[cli,django]'
	@touch $@

$(VENV)/.test: $(VENV)/.cli
	$(BIN)/pip install --quiet --editable '.[cli,django,otel,postgres,provider,testing]' --group test
	@touch $@

$(VENV)/.%: $(VENV)/.cli
	$(BIN)/pip install --quiet --group $*
	@touch $@
