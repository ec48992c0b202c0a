# make demo [DATA=file]   the whole pipeline, with no servers
# make test               every test; real Kafka and Redis where Java, Maven and redis-server are present
# make lint               ruff and pyright

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint clean
# Keeps the stamps of what is installed.
.SECONDARY:

demo: $(VENV)/.has-$(if $(DATA),fast,core)
	$(BIN)/tauwatch demo $(if $(DATA),"$(DATA)")

test: $(VENV)/.has-test
	OMP_WAIT_POLICY=passive $(BIN)/pytest -n 2 --dist worksteal $(ARGS)

lint: $(VENV)/.has-test $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python

clean:
	rm -rf $(VENV) build dist *.egg-info

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "tauwatch needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.$(if $(filter core,$*),,[$*])'
	@touch $@
