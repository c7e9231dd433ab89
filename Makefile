# Each target sets up what it needs in $(VENV). Choose an interpreter with PYTHON=python3.13.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
MUTATED = 'foreshock._verdict.*' 'foreshock._releasable.*' 'foreshock._reasons.*' \
	'foreshock._strict_json.*' \
	'foreshock._deposit.x_idempotency_key*' 'foreshock._deposit.x_*check_*' 'foreshock._errors.x_check_count*' \
	'foreshock.gate._rules.*' 'foreshock.gate._migrations.schema2_rules.*'
# These mutants change no result. `mutmut show NAME` prints one.
# At the bound, the full count gives what the shortcut gives. And filler that the next line deletes.
EQUIVALENT = x__too_deep__mutmut_(6|18|20)
# The change's `old` is overwritten before it is returned.
EQUIVALENT += x__begun__mutmut_5
# Filler for a missing excerpt, which is no JSON either way.
EQUIVALENT += x__proves_a_verdict__mutmut_5
# The arm of a `match` that no action reaches.
EQUIVALENT += x__carried_out__mutmut_(23|113)
# `now` is used only for an unread answer. The first case is unasked, and the others have a verdict.
EQUIVALENT += x_received__mutmut_6 x_decided__mutmut_122 x__rejected_or_held__mutmut_26
# `now` is used only for an unread answer with no due time, and the line before has set one.
EQUIVALENT += x__only_kept__mutmut_35
# `policy` is used only after a 409, and this result is a verdict.
EQUIVALENT += x__rejected_or_held__mutmut_50
# Every step but RETRY gets the same wait.
EQUIVALENT += x__asked_afresh__mutmut_17
# None is as false as False.
EQUIVALENT += x_find_reasons__mutmut_4
# Two cases never have the same id.
EQUIVALENT += x_missed_twin__mutmut_7

# The tests start hundreds of interpreters, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

QUICK = 1
TOO_OLD = foreshock needs Python 3.11 or later. Name one, as in: make PYTHON=python3.13

.PHONY: demo demo-django test test-all lint soak bench bench-drill mutants fuzz

demo: $(VENV)/.cli
	@$(BIN)/foreshock demo

demo-django: $(VENV)/.django
	@$(BIN)/python examples/django_ledger/demo.py

# ARGS chooses some of the tests, and those can't cover every branch.
test: $(VENV)/.test
ifdef ARGS
	FORESHOCK_TEST_QUICK=$(QUICK) $(BIN)/pytest $(ARGS)
else
	$(BIN)/coverage erase
	FORESHOCK_TEST_QUICK=$(QUICK) $(BIN)/coverage run -m pytest -n 4 --dist worksteal
	$(BIN)/coverage combine --quiet
	COVERAGE_EXEMPT=$(if $(QUICK),PostgreSQL,none) $(BIN)/coverage report
endif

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
