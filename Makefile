PYTHON ?= python3
PEERS_PYTHON ?= python3.14
BIN := .venv/bin
READY := .venv/ready
export MATPLOTLIBRC := $(CURDIR)/nbs/matplotlibrc

.PHONY: demo test lab book browser-test export lint bench

demo: $(READY)
	$(BIN)/python tools/demo.py

# Notebooks run side by side, so each keeps to one BLAS thread.
test: $(READY)
	OMP_NUM_THREADS=1 MPLBACKEND=agg TQDM_DISABLE=1 $(BIN)/python tools/sources.py test
	$(BIN)/pytest

lab: $(READY)
	$(BIN)/jupyter lab nbs/index.ipynb --notebook-dir=.

book: $(READY)
	$(BIN)/python tools/book.py

# Needs chromium on the PATH.
browser-test: book
	$(BIN)/pytest tests/browser

# Formats, cleans and exports only the notebooks that _quarto.yml lists, and the tracked Python.
export: $(READY)
	$(BIN)/python tools/sources.py export

# The second check finds an export that leans on an import which its notebook does not export.
lint: $(READY)
	$(BIN)/python tools/sources.py lint
	$(BIN)/ruff check --isolated --target-version py315 --select F survbook
	$(BIN)/mypy --strict survbook
	$(BIN)/lint-imports

bench: $(READY) .venv-peers/ready
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python tools/bench/run.py $(CASES)

$(READY): settings.ini setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

# lifelines needs an older pandas, and three peers have no build for Python 3.15, so they live apart.
.venv-peers/ready: tools/bench/peers.txt
	$(PEERS_PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --requirement $<
	touch $@
