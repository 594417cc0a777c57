PYTHON ?= python3
BIN := .venv/bin
# The version that the figures in docs/ were measured with. Any release that pyproject.toml allows will do.
TORCH ?= torch==2.13.0

.PHONY: demo test lint

demo: .venv/installed
	$(BIN)/lmtad demo

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)" -e ".[dev]"
	touch $@
