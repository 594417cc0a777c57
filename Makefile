PYTHON ?= python3
BIN := .venv/bin

# Python compiles what is imported, once, which is far quicker than pip compiling every file of every library.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/lmtad demo

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -rs -n 2 --dist loadfile

lint: .venv/installed node_modules/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	node_modules/.bin/biome ci --error-on-warnings

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile -e ".[dev]"
	touch $@

node_modules/installed: package.json
	npm install --no-package-lock --no-audit --no-fund
	touch $@
