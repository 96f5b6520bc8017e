# Each target installs what it needs into .venv. ARGS reaches its command: make run ARGS="--port 9000"
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --constraint constraints.txt
# Where the pins have wheels. Later Pythons and Intel Macs take the newest releases that suit them.
PINNED := python_version < "3.15" and (sys_platform != "darwin" or platform_machine != "x86_64")

.PHONY: run test lint bench openapi constraints

run: .venv/has-service
	$(BIN)/fitline serve $(ARGS)

test: .venv/has-test
	$(if $(COVERAGE),$(BIN)/coverage erase && $(BIN)/coverage run -m pytest,$(BIN)/pytest) --numprocesses auto --maxprocesses 4 $(ARGS)
	$(if $(COVERAGE),$(BIN)/coverage combine --quiet && $(BIN)/coverage report)

lint: .venv/has-test .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: .venv/has-bench
	$(BIN)/python -m benchmarks $(ARGS)

openapi: .venv/has-service
	$(BIN)/fitline openapi > .venv/openapi.json
	mv .venv/openapi.json openapi/openapi.json

constraints: | $(BIN)/pip
	$(INSTALL) --quiet uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --python-version 3.11 --no-header --no-annotate --quiet > .venv/pins
	sed 's/$$/; $(PINNED)/' .venv/pins > constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("fitline needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/has-service: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[$*]'
	@touch $@
