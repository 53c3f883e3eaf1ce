PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint example

run: .venv/app-installed
	$(BIN)/streamlit run app.py

test: .venv/dev-installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

example: .venv/app-installed
	PATH="$(BIN):$$PATH" scripts/build-example

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/app-installed: requirements.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --requirement requirements.txt --editable .
	touch $@

.venv/dev-installed: .venv/app-installed requirements-dev.txt
	$(BIN)/pip install --quiet --requirement requirements-dev.txt
	touch $@
