PYTHON ?= python3
BIN := .venv/bin
PACKAGES := core plugins models agent controller deploy lab cli

.PHONY: demo test lint types bench

demo: .venv/installed
	@$(BIN)/rackwatch demo

test: .venv/installed-test
	$(BIN)/pytest -n 2 --dist loadfile $(PYTEST_FLAGS)

bench: .venv/installed-test
	$(BIN)/rackwatch bench

lint: .venv/installed-lint types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy has to see the checkout under the name that it installs as.
types: .venv/installed-lint
	mkdir -p build/src && ln -sfn ../.. build/src/rackwatch
	cd build && MYPYPATH=src ../$(BIN)/mypy --config-file ../pyproject.toml $(PACKAGES:%=-p rackwatch.%)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: setup.cfg | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/installed-%: setup.cfg | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@
