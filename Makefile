# make demo [DATA=file]   the whole pipeline, with no servers
# make test               every test; real Kafka and Redis where Java, Maven and redis-server are present
# make test-lowest        the demo and most tests, on the lowest versions that pyproject.toml allows
# make lint               ruff and pyright

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/pip install

LOWEST ?= build/lowest
LOWEST_TESTS ?= tests/datasets tests/models tests/monitor tests/stream tests/dashboard tests/producer tests/workflows/test_evaluate.py

# As the commands do for themselves. Idle threads would spin, and starve the other test workers.
QUIET_THREADS := OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1

.PHONY: demo test test-lowest lint clean
# Keeps the stamps of what is installed.
.SECONDARY:

demo: $(VENV)/.has-$(if $(DATA),fast,core)
	$(BIN)/tauwatch demo $(if $(DATA),"$(DATA)")

# The light JVM starts sooner and compiles less, which suits a broker that carries little traffic.
# A file stays with one worker, so that its fixtures are made once.
test: $(VENV)/.has-test
	$(QUIET_THREADS) TAUWATCH_LIGHT_JVM=1 $(BIN)/pytest -n 4 --dist loadfile --no-loadscope-reorder $(ARGS)

# pip cannot choose the lowest versions, and uv can. The test tools have no bounds, so they come at their pinned versions.
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable '.[fast,lightgbm]'
	$(LOWEST)/bin/pip install --quiet --constraint constraints.txt hypothesis playwright pytest pyyaml
	$(LOWEST)/bin/tauwatch demo
	$(QUIET_THREADS) $(LOWEST)/bin/pytest $(LOWEST_TESTS) --ignore tests/dashboard/test_browser.py $(ARGS)

lint: $(VENV)/.has-test $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python

clean:
	rm -rf $(VENV) build dist *.egg-info

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 14) else "tauwatch needs Python 3.14 or later: make PYTHON=python3.14")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --quiet --constraint constraints.txt --editable '.$(if $(filter core,$*),,[$*])'
	@touch $@
