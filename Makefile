PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
# Notebooks run side by side, and small matrices gain nothing from threads.
export OMP_NUM_THREADS := 1
export OPENBLAS_NUM_THREADS := 1
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: book draft test test-browser bench lint lab clean

book: $(READY)
	$(BIN)/jupyter-book build . --all -W -n --keep-going

# Runs only the chapters that changed since the last build, so it misses changes to the package.
draft: $(READY)
	$(BIN)/jupyter-book build . -W -n --keep-going

test: $(READY)
	$(BIN)/pytest -n auto --nbmake book fairrl tests --ignore tests/browser --ignore book/_ext

test-browser: book
	$(BIN)/pytest -n 2 tests/browser

bench: $(READY)
	RAYON_NUM_THREADS=1 TQDM_DISABLE=1 $(BIN)/python benchmarks/run.py $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

lab: $(READY)
	$(BIN)/jupyter lab book

clean:
	rm -rf _build

$(READY): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -r requirements.txt
	touch $@
