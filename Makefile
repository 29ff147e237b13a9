IS_SUPPORTED := -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))'
PYTHON ?= $(shell for name in python3 python3.11 python3.12 python3.13 python; do \
	$$name $(IS_SUPPORTED) 2> /dev/null && echo $$name && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
ARGS ?= env=opamp algo=ppo

.PHONY: run test lint bench lock

run: .venv/.base
	$(BIN)/python -m orchestrator $(ARGS)

test: .venv/.all
	@sh .ci/programs
	$(BIN)/python -m pytest --numprocesses=2 --dist=worksteal

lint: .venv/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.all
	$(INSTALL) --editable '.[bench]'
	$(INSTALL) --no-deps rl-zoo3
	$(BIN)/python -m benchmarks $(if $(QUICK),--quick) $(if $(PTM),--ptm '$(PTM)') \
		$(if $(ANALOGGYM),--analoggym '$(ANALOGGYM)') $(if $(CITIES),--cities '$(CITIES)') \
		$(if $(PEERS),--peers '$(PEERS)')

lock: .venv/.all
	{ head -n 1 constraints.txt; $(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu//'; } > constraints.new
	mv constraints.new constraints.txt

.venv/.base: pyproject.toml constraints.txt
	@test -d .venv || $(or $(PYTHON),false) $(IS_SUPPORTED) || { echo "This needs Python 3.11, 3.12 or 3.13. Install one, or name it: make PYTHON=/path/to/python"; exit 2; }
	@echo "Installing into .venv. The first time, this takes a few minutes."
	test -d .venv || $(PYTHON) -m venv .venv
	$(INSTALL) torch
	$(INSTALL) --editable .
	touch $@

.venv/.all: .venv/.base
	$(INSTALL) --editable '.[all,dev]'
	$(INSTALL) --no-deps --editable examples/ev_charging
	touch $@
